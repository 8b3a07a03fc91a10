"""The interface of an inference backend."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from deadpan.concurrency import gather_with_limit
from deadpan.errors import InferenceError
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import Graph


class Inference(Protocol):
    max_concurrent_requests: int
    """How many requests to one graph a batch needs in flight to keep the backend busy."""

    async def list_versions(self) -> dict[str, list[int]]:
        """Return the ready versions of each graph, by name. Raises OutageError."""

    async def run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        """Return the graph's outputs for at most `graph.max_batch` rows. Never blocks the event loop.

        Raises OutageError if the graph is unavailable, and InferenceError if it failed on these inputs.
        """

    async def close(self) -> None: ...


async def run_batched(inference: Inference, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """Run any number of rows, split into requests of `graph.max_batch`. Raises InferenceError on NaN or infinity."""
    calls = (
        partial(inference.run, graph, [array[start : start + graph.max_batch] for array in inputs])
        for start in range(0, len(inputs[0]), graph.max_batch)
    )
    responses = await gather_with_limit(calls, inference.max_concurrent_requests)
    outputs = [np.concatenate(chunks) for chunks in zip(*responses, strict=True)]
    if not all(np.isfinite(output).all() for output in outputs):
        raise InferenceError(f"{graph.name} returned a value that is not finite")
    return outputs
