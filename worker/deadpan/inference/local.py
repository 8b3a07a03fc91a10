"""Inference in this process, from the same repository that Triton would serve."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from deadpan.errors import DeadpanError, InferenceError, OutageError
from deadpan.extras import require_all_extra
from deadpan.inference.image_batcher import ImageBatcher
from deadpan.inference.readers import load_reader
from deadpan.inference.repository import list_graph_versions
from deadpan.inference.torchscript import DeviceCheckError, call_graph, load_graph
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import Graph
from deadpan.system import configure_malloc, get_usable_core_count

Runner = Callable[[Sequence[Array]], list[Array]]


class LocalInference:
    """An Inference backend that runs graphs in a thread pool, and loads each on first use."""

    def __init__(self, repository: Path, build_graph: Callable[[str], None] | None = None) -> None:
        """`build_graph` exports, by name, a graph that is not yet in `repository`."""
        self.max_concurrent_requests = get_usable_core_count() + 1
        self._repository = repository
        self._build_graph = build_graph
        self._runners: dict[Graph, Runner] = {}
        self._image_batchers: dict[Graph, ImageBatcher] = {}
        self._load_lock = threading.Lock()
        configure_malloc()
        # Concurrent single-threaded requests use the cores better than intra-op parallelism does.
        self._executor = ThreadPoolExecutor(get_usable_core_count(), "inference", torch.set_num_threads, (1,))

    async def list_versions(self) -> dict[str, list[int]]:
        return list_graph_versions(self._repository)

    async def run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        if graph.max_batch and graph.inputs == ("pixels",):
            if graph not in self._image_batchers:
                self._image_batchers[graph] = ImageBatcher(partial(self._run, graph), graph.max_batch, self._executor)
            return await asyncio.wrap_future(self._image_batchers[graph].submit(inputs[0]))
        return await asyncio.get_running_loop().run_in_executor(self._executor, self._run, graph, inputs)

    async def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._runners.clear()

    def _run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        if graph not in self._runners:
            with self._load_lock:
                self._runners[graph] = self._runners.get(graph) or self._load(graph)
        try:
            return self._runners[graph](inputs)
        except Exception as error:
            raise InferenceError(f"{graph.name} failed ({type(error).__name__})") from error

    def _load(self, graph: Graph) -> Runner:
        directory = self._repository / graph.name / str(graph.version)
        if not directory.exists() and self._build_graph:
            self._build_graph(graph.name)
        if not directory.exists():
            raise OutageError(f"`model=`: {directory} is missing")
        if graph.on_gpu and not graph.reader and not torch.cuda.is_available():
            raise DeadpanError("`model=` was exported for a GPU, and there is none: export it with --device cpu")
        try:
            with require_all_extra(graph.name):
                return _load_runner(graph, directory)
        except DeadpanError:
            raise
        except DeviceCheckError as error:
            raise DeadpanError(f"`model=`: {graph.name}: {error}") from error
        except Exception as error:
            raise OutageError(f"`model=`: {directory} can't be loaded ({type(error).__name__})") from error


def _load_runner(graph: Graph, directory: Path) -> Runner:
    if graph.reader:
        reader = load_reader(graph.reader, directory)
        return lambda inputs: [reader(inputs[0])]
    device = "cuda" if graph.on_gpu else "cpu"
    module = load_graph(directory / "model.pt", device)
    return lambda inputs: call_graph(module, inputs, device)
