"""Training a member as fastText does: plain SGD with a learning rate that decays linearly to zero."""

import torch

from deadpan.observability.console import track_progress
from deadpan_training.config.members import FastTextRecipe
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.trainers.inference import pad_batch
from deadpan_training.trainers.members.job import MemberJob

_BATCH_SIZE = 4


def train_with_sgd(member: TextClassifier, recipe: FastTextRecipe, job: MemberJob) -> None:
    token_ids = member.tokenize_first_windows(job.train_texts)
    batches = [rows for _ in range(recipe.epochs) for rows in torch.randperm(len(token_ids)).split(_BATCH_SIZE)]
    optimizer = torch.optim.SGD(member.parameters())
    for step, rows in enumerate(track_progress(batches, job.name)):
        logits = member(pad_batch([token_ids[row] for row in rows]))
        torch.stack([target.compute_loss(logits, rows) for target in job.targets]).sum().backward()
        optimizer.param_groups[0]["lr"] = recipe.learning_rate * (1 - step / len(batches))
        optimizer.step()
        optimizer.zero_grad()
