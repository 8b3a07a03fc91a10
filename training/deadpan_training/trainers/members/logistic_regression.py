"""Training the n-gram member: L-BFGS logistic regression on sparse TF-IDF features."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from deadpan.observability.console import track_progress
from deadpan_training.config.members import NgramRecipe
from deadpan_training.modeling.logits import LOGIT_COUNT, SURFACE_EMOTION
from deadpan_training.modeling.text.hashing import hash_ngrams
from deadpan_training.modeling.text.ngrams import NgramClassifier
from deadpan_training.trainers.inference import pad_batch
from deadpan_training.trainers.losses import TaskTargets
from deadpan_training.trainers.members.job import MemberJob

_TEXTS_PER_BATCH = 256
_MAX_ITERATIONS = 60
_MIN_DOCUMENT_FREQUENCY = 2
# The bias is treated as a feature of this constant value, which conditions the problem better than 1.
_BIAS_FEATURE = 1 / 8


def train_logistic_regression(member: NgramClassifier, recipe: NgramRecipe, job: MemberJob) -> None:
    """Fit each task separately, with an L2 penalty on the distance from the member's initial weights."""
    features = _fit_tf_idf(member, job.train_texts)
    # The surface emotion shares the emotion's weights.
    tasks = [targets for targets in job.targets if targets.columns != SURFACE_EMOTION]
    for targets in track_progress(tasks, job.name):
        rows = targets.weight.nonzero().squeeze(1)
        if len(rows):
            _fit_task(member, features[rows.numpy()], rows, targets, 1 / recipe.inverse_regularization)


@torch.no_grad()
def _fit_tf_idf(member: NgramClassifier, texts: list[str]) -> sparse.csr_array:
    """Set the IDF of each bucket that has none yet, and return the features [len(texts), buckets]."""
    encoder = member.encoder
    token_ids = member.tokenize_first_windows(texts)
    batches = [token_ids[start : start + _TEXTS_PER_BATCH] for start in range(0, len(texts), _TEXTS_PER_BATCH)]
    occurrences = [hash_ngrams(pad_batch(batch), encoder.half_size) for batch in batches]
    frequencies = torch.cat([buckets for _, buckets in occurrences]).bincount(minlength=len(encoder.idf))
    idf = torch.where(frequencies >= _MIN_DOCUMENT_FREQUENCY, 1 + (len(texts) / frequencies.clamp(min=1)).log(), 0)
    encoder.idf.copy_(torch.where(encoder.idf > 0, encoder.idf, idf))
    blocks = [
        sparse.csr_array(
            (encoder.compute_tf_idf(text_indices, buckets, len(batch)), (text_indices.int(), buckets.int())),
            shape=(len(batch), len(encoder.idf)),
            dtype=np.float32,
        )
        for batch, (text_indices, buckets) in zip(batches, occurrences, strict=True)
    ]
    return sparse.vstack(blocks, format="csr")


def _fit_task(
    member: NgramClassifier, features: sparse.csr_array, rows: Tensor, targets: TaskTargets, l2_penalty: float
) -> None:
    logit_columns = torch.arange(LOGIT_COUNT)[targets.columns].reshape(-1)
    table_columns = member.head.columns[logit_columns]
    with torch.no_grad():
        initial_weights = member.encoder.table[:, table_columns].numpy()
        initial_logits = torch.from_numpy(features @ initial_weights) + member.head.bias[table_columns]
    weight_delta = torch.zeros(features.shape[1], len(table_columns), requires_grad=True)
    bias_delta = torch.zeros(len(table_columns), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight_delta, bias_delta], max_iter=_MAX_ITERATIONS, history_size=8, line_search_fn="strong_wolfe"
    )

    def compute_loss_and_gradients() -> Tensor:
        # The sparse products run in SciPy, so the gradients are propagated through them manually.
        weights = weight_delta.detach()
        logits = torch.zeros(len(rows), LOGIT_COUNT)
        feature_term = torch.from_numpy(features @ weights.numpy())
        logits[:, logit_columns] = initial_logits + feature_term + bias_delta.detach() * _BIAS_FEATURE
        loss = targets.compute_loss(logits.requires_grad_(), rows)
        logit_gradients = torch.autograd.grad(loss, logits)[0][:, logit_columns]
        weight_delta.grad = torch.from_numpy(features.T @ logit_gradients.numpy()).contiguous() + l2_penalty * weights
        bias_delta.grad = logit_gradients.sum(0) * _BIAS_FEATURE
        return loss.detach() + l2_penalty * weights.square().sum() / 2

    optimizer.step(compute_loss_and_gradients)
    member.encoder.table.data[:, table_columns] += weight_delta.detach()
    member.head.bias.data[table_columns] += bias_delta.detach() * _BIAS_FEATURE
