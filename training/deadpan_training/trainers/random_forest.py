"""Fitting a ForestFusion with scikit-learn."""

import torch
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor

from deadpan_training.config.vision import ForestRecipe
from deadpan_training.data.examples import UNLABELLED
from deadpan_training.modeling.fusion.base import FusionFeatures
from deadpan_training.modeling.fusion.forest import ForestFusion


def fit_random_forest(
    fusion: ForestFusion, recipe: ForestRecipe, features: FusionFeatures, emotions: Tensor, seed: int
) -> None:
    """Fit a forest on the rows that have an emotion label, and copy its trees into the buffers of `fusion`."""
    forest = RandomForestClassifier(
        recipe.trees, max_leaf_nodes=recipe.leaves, min_samples_leaf=3, class_weight="balanced", random_state=seed
    )
    is_labelled = emotions != UNLABELLED
    forest.fit(fusion.concatenate_inputs(features)[is_labelled].numpy(), emotions[is_labelled].numpy())
    classes = torch.tensor(forest.classes_)
    for index, estimator in enumerate(forest.estimators_):
        tree = estimator.tree_
        nodes = torch.arange(tree.node_count)
        children = torch.stack([torch.tensor(tree.children_left), torch.tensor(tree.children_right)], 1)
        # scikit-learn marks a leaf by negative children and a negative feature.
        fusion.child_indices[index, nodes] = torch.where(children < 0, nodes[:, None], children)
        fusion.feature[index, nodes] = torch.tensor(tree.feature).clamp(min=0)
        fusion.threshold[index, nodes] = torch.tensor(tree.threshold)
        fusion.class_probabilities[index, nodes[:, None], classes] = torch.tensor(tree.value[:, 0]).float()
        fusion.depth.clamp_(min=tree.max_depth)
