"""Repositories with missing graphs, and the parts that verdicts then skip."""

import os
import shutil

from deadpan.settings import BuildSettings
from deadpan_training.export.cached import build_full_repository


def link_repository(directory, excluded_suffixes):
    """Return the default model's repository without the graphs whose names have these suffixes."""
    for graph in build_full_repository(None, BuildSettings()).glob("*/"):
        if not graph.name.endswith(excluded_suffixes):
            shutil.copytree(graph, directory / graph.name, copy_function=os.symlink)
    return directory


def list_skipped(verdict):
    return [(part["part"], part["code"], part["retryable"]) for part in verdict["skipped"]]
