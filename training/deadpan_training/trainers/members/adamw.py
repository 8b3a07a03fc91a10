"""Training a neural member with the AdamW loop."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from deadpan.preprocessing.tokenization import EncoderInput
from deadpan_training.config.base import TrainingConfig
from deadpan_training.config.members import BaseTransformerRecipe, TransformerRecipe
from deadpan_training.data.examples import Example, group_rows
from deadpan_training.modeling.logits import SARCASM
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.modeling.text.bert import BertEncoder
from deadpan_training.trainers.dev_metrics import compute_dev_metrics
from deadpan_training.trainers.devices import is_int8_target, move_to_best_device
from deadpan_training.trainers.inference import build_calibration_input, pad_batch, predict_logits
from deadpan_training.trainers.int8 import quantize_frozen_layers
from deadpan_training.trainers.loop import Batch, run_training_loop
from deadpan_training.trainers.losses import Targets
from deadpan_training.trainers.members.job import MemberJob

_MAX_DEV_ROWS_PER_SOURCE = 1_000
_TOKENS_PER_MICRO_BATCH = {"cpu": 2_048, "cuda": 32_768}
# The loss weights of the last layer and of the early exit.
_EXIT_WEIGHTS = (1.0, 0.25)


class Student(nn.Module):
    """A member's encoder and head, plus a projection to the teacher's features that is discarded after training."""

    def __init__(self, member: TextClassifier, feature_dim: int) -> None:
        super().__init__()
        self.encoder = member.encoder
        self.heads = nn.ModuleList([member.head])
        if feature_dim:
            self.heads.append(nn.Linear(member.embedding_dim, feature_dim))

    def forward(self, ids: Tensor) -> Tensor:
        """Return [texts, exits, columns]. The last layer's outputs come first, and then any early exit's."""
        if isinstance(self.encoder, BertEncoder) and self.encoder.exit:
            embeddings = self.encoder.embed_at_both_exits(ids)
        else:
            embeddings = self.encoder(ids)[:, None]
        outputs = torch.cat([head(embeddings.flatten(0, 1)) for head in self.heads], 1)
        return outputs.view(*embeddings.shape[:2], -1)


@dataclass(frozen=True)
class _MultiExitTargets:
    """Applies `targets` to each exit of a Student's outputs."""

    targets: Targets

    def compute_loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        pairs = zip(_EXIT_WEIGHTS, outputs.unbind(1), strict=False)
        return torch.stack([weight * self.targets.compute_loss(output, rows) for weight, output in pairs]).sum()


def fine_tune_transformer(member: TextClassifier, recipe: BaseTransformerRecipe, job: MemberJob) -> None:
    """Train with the recipe's truncation, token dropout and rates. With LoRA, frozen layers may run in int8."""
    uses_int8 = isinstance(recipe, TransformerRecipe) and recipe.lora_rank > 0 and is_int8_target()
    rate_multipliers = {
        "heads.": recipe.head_boost,
        "encoder.context_offset": recipe.head_boost,
        "encoder.words.": recipe.word_boost,
    }
    with quantize_frozen_layers(member.encoder, build_calibration_input(member)) if uses_int8 else nullcontext():
        train_with_adamw(
            member,
            recipe,
            job,
            max_tokens=recipe.max_tokens,
            token_dropout=recipe.token_dropout,
            rate_multipliers=rate_multipliers,
            packs_tokens=True,
        )


def train_with_adamw(
    member: TextClassifier,
    config: TrainingConfig,
    job: MemberJob,
    *,
    max_tokens: int | None = None,
    token_dropout: float = 0.0,
    rate_multipliers: Mapping[str, float] | None = None,
    packs_tokens: bool = False,
) -> None:
    """Train `member` in place on the first `max_tokens` ids of each augmented text, one window by default.

    `packs_tokens` says that the encoder packs a batch's texts end to end, so that padding costs it nothing.
    """
    student = Student(member, job.feature_dim)
    device = move_to_best_device(student)
    tokenizer = member.create_tokenizer()
    examples = job.corpus.train
    dev = _sample_dev(job.corpus.dev, job.seed)

    def forward(batch: Batch, rng: random.Random) -> Iterator[tuple[Batch, Tensor]]:
        texts = {row: job.augmenter.augment(examples[row], rng) for row in batch}
        inputs = [EncoderInput(text.text, examples[row].encoder_input.parent) for row, text in texts.items()]
        # Windows are equal parts of a text, so a longer window is requested and then truncated.
        windows_by_text = tokenizer.encode_windows(inputs, 4 * member.window_length)
        token_ids = {
            row: _drop_tokens(windows[0], token_dropout, rng)[: max_tokens or member.window_length]
            for row, windows in zip(texts, windows_by_text, strict=True)
        }
        token_budget = _TOKENS_PER_MICRO_BATCH[device.name] if packs_tokens else None
        for rows in _split_micro_batches(batch, token_ids, token_budget):
            with device.autocast():
                outputs = student(pad_batch([token_ids[row] for row in rows]).to(device.name)).float()
            # Among sincere posts, a sincere text keeps only its sarcasm target.
            is_diluted = torch.tensor([texts[row].is_padded and examples[row].sarcastic != 1 for row in rows])
            is_ignored = is_diluted[:, None, None] & (torch.arange(outputs.size(2)) != SARCASM)
            yield rows, torch.where(is_ignored.to(device.name), outputs.detach(), outputs)

    def evaluate() -> dict[str, float]:
        member.update_derived_buffers()
        return compute_dev_metrics(dev, predict_logits(member, [item.encoder_input for item in dev]))

    run_training_loop(
        student,
        config,
        name=job.name,
        sampler=job.sampler,
        targets=[_MultiExitTargets(targets) for targets in (*job.targets, *job.auxiliary_targets)],
        forward=forward,
        evaluate=evaluate,
        seed=job.seed,
        checkpoint_path=job.checkpoint_path,
        rate_multipliers=rate_multipliers,
    )


def _split_micro_batches(batch: Batch, token_ids: Mapping[int, Sequence[int]], token_budget: int | None) -> list[Batch]:
    """Split by `token_budget`, which bounds memory. Without one, the longest quarter runs apart to reduce padding."""
    rows = sorted(batch, key=lambda row: len(token_ids[row]))
    if token_budget is None:
        split_index = len(rows) * 3 // 4
        return [part for part in (rows[:split_index], rows[split_index:]) if part]
    micro_batches: list[Batch] = [[]]
    token_count = 0
    for row in rows:
        if token_count >= token_budget:
            micro_batches.append([])
            token_count = 0
        micro_batches[-1].append(row)
        token_count += len(token_ids[row])
    return micro_batches


def _sample_dev(dev: list[Example], seed: int) -> list[Example]:
    rng = random.Random(seed)
    return [
        dev[row]
        for rows in group_rows(example.source for example in dev).values()
        for row in rng.sample(rows, min(len(rows), _MAX_DEV_ROWS_PER_SOURCE))
    ]


def _drop_tokens(ids: Sequence[int], probability: float, rng: random.Random) -> Sequence[int]:
    """Remove each id with `probability`, except the special tokens, which are the first and any equal to the last."""
    if not probability:
        return ids
    return [ids[0], *(token_id for token_id in ids[1:] if token_id == ids[-1] or rng.random() >= probability)]
