"""Image embeddings for captions that have only a description of their photo."""

import torch
from torch import Tensor
from torch.nn import functional

_VARIANT_COUNT = 6
# How far a retrieved photo moves towards the description. At the midpoint, it matches as well as a real photo does.
_MIN_STEP = 0.1
_MAX_STEP = 0.4
_MATCHING_PHRASE_COUNT = 4
_MAX_UNRELATED_SIMILARITY = 0.16


def retrieve_photos(descriptions: Tensor, photos: Tensor, phrases: Tensor, seed: int) -> tuple[list[int], Tensor]:
    """Return indices into `descriptions`, and an image embedding for each. All inputs are in one paired space.

    A few hundred photos seldom include the described scene, so each description's nearest photos are moved towards
    it. A result is kept only if its nearest phrase is among the description's, because otherwise its label is noise.
    """
    center = phrases.mean(0)
    directions = functional.normalize(descriptions - center)
    nearest = (directions @ (photos - photos.mean(0)).T).topk(min(_VARIANT_COUNT, len(photos))).indices
    rows = torch.arange(len(descriptions)).repeat_interleave(nearest.size(1))
    steps = torch.empty(len(rows), 1).uniform_(_MIN_STEP, _MAX_STEP, generator=torch.Generator().manual_seed(seed))
    images = functional.normalize(photos[nearest.flatten()] + steps * directions[rows])
    expected = (directions @ functional.normalize(phrases - center).T).topk(_MATCHING_PHRASE_COUNT).indices[rows]
    is_faithful = (expected == (images @ phrases.T).argmax(1, keepdim=True)).any(1)
    return rows[is_faithful].tolist(), images[is_faithful]


def draw_unrelated_photos(captions: Tensor, photos: Tensor, seed: int) -> Tensor:
    """Return a random row of `photos` for each caption, from those that are not on its topic if there are any."""
    weights = (captions @ photos.T < _MAX_UNRELATED_SIMILARITY) + 1e-6
    return photos[torch.multinomial(weights, 1, generator=torch.Generator().manual_seed(seed))[:, 0]]
