"""Converting MMSD2.0 from its published layout: `text_json_final/{train,valid,test}.json` and `dataset_image`."""

import json
from pathlib import Path

from deadpan.errors import DeadpanError

_PUBLISHED_SPLITS = {"train": "train", "dev": "valid", "test": "test"}


def convert_mmsd(source: Path, output_directory: Path) -> dict[str, tuple[int, int]]:
    """Write one JSONL file per split, whose posts refer to the images in `source`.

    Returns, by split, the number of posts written and the number skipped because their image is missing.
    """
    image_directory = (source / "dataset_image").resolve()
    if not image_directory.is_dir():
        raise DeadpanError(f"{image_directory} is missing: MMSD2.0's images are a separate download")
    output_directory.mkdir(parents=True, exist_ok=True)
    counts = {}
    for split, published_name in _PUBLISHED_SPLITS.items():
        path = source / "text_json_final" / f"{published_name}.json"
        try:
            posts = [
                {
                    "id": str(row["image_id"]),
                    "text": row["text"],
                    "lang": "en",
                    "media": [{"path": str(image_directory / f"{row['image_id']}.jpg")}],
                    "labels": {"sarcastic": bool(int(row["label"]))},
                }
                for row in json.loads(path.read_bytes())
            ]
        except ValueError, KeyError, TypeError:
            raise DeadpanError(f"{path} is not a JSON list of rows with image_id, text and label") from None
        complete_posts = [post for post in posts if (image_directory / f"{post['id']}.jpg").is_file()]
        (output_directory / f"{split}.jsonl").write_text("".join(json.dumps(post) + "\n" for post in complete_posts))
        counts[split] = (len(complete_posts), len(posts) - len(complete_posts))
    return counts
