"""Learning the atoms of a PatchDictionary with scikit-learn."""

import warnings

import torch
from sklearn.decomposition import MiniBatchDictionaryLearning
from torch import Tensor

from deadpan_training.modeling.image.patch_dictionary import PatchDictionary

_TARGET_PATCH_COUNT = 5_000


def fit_patch_dictionary(dictionary: PatchDictionary, pixels: Tensor, seed: int) -> None:
    """Set the atoms and the ISTA step size from uint8 `pixels` [images, height, width, 3]."""
    patches = dictionary.extract_patches(pixels.permute(0, 3, 1, 2) / 255)[0].flatten(0, 1)
    learner = MiniBatchDictionaryLearning(
        len(dictionary.atoms), alpha=dictionary.l1_penalty, max_iter=1, fit_algorithm="cd", random_state=seed
    )
    # Approximate codes suffice for the dictionary update, and each would emit a ConvergenceWarning.
    with warnings.catch_warnings(action="ignore"):
        learner.fit(patches[:: max(1, len(patches) // _TARGET_PATCH_COUNT)].numpy())
    dictionary.atoms.copy_(torch.from_numpy(learner.components_))
    dictionary.step_size.copy_(torch.linalg.matrix_norm(dictionary.atoms, 2) ** -2)
