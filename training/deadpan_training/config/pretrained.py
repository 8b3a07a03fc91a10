"""Resolving a recipe's `encoder` and `revision` to local files."""

from pathlib import Path
from typing import Protocol

from deadpan.errors import DeadpanError


class PretrainedRecipe(Protocol):
    @property
    def encoder(self) -> str: ...

    @property
    def revision(self) -> str | None: ...


def fetch_pretrained_file(recipe: PretrainedRecipe, filename: str) -> Path:
    """Return the file's local path, downloading it unless it is cached. Raises DeadpanError."""
    # Imported lazily, because scoring with an exported model needs no download.
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    local_path = Path(recipe.encoder) / filename
    if local_path.is_file():
        return local_path
    try:
        return Path(hf_hub_download(recipe.encoder, filename, revision=recipe.revision))
    except (OSError, HfHubHTTPError, HFValidationError) as error:
        raise DeadpanError(
            f"can't download {filename} of {recipe.encoder} from huggingface.co ({type(error).__name__}). "
            "Without a network, give `model=` a repository that `deadpan export` wrote elsewhere"
        ) from error


def fetch_tokenizer_json(recipe: PretrainedRecipe) -> str:
    return fetch_pretrained_file(recipe, "tokenizer.json").read_text("utf-8")
