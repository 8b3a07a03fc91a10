"""A Python substitute for Triton's libtorch backend. It runs inside tritonserver, never in deadpan's process."""

import json
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

# The launcher copies it here, as deadpan itself needs a newer Python.
_torchscript = runpy.run_path(str(Path(__file__).with_name("torchscript.py")))
call_graph = _torchscript["call_graph"]
load_graph = _torchscript["load_graph"]


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        self._inputs = [tensor["name"] for tensor in config["input"]]
        self._outputs = [tensor["name"] for tensor in config["output"]]
        on_gpu = arguments["model_instance_kind"] == "GPU"
        self._device = f"cuda:{arguments['model_instance_device_id']}" if on_gpu else "cpu"
        directory = Path(arguments["model_repository"]) / arguments["model_version"]
        self._graph = load_graph(directory / "model.pt", self._device)

    def execute(self, requests: list[Any]) -> list[Any]:
        """As in the real backend, the requests of a dynamic batch run as one, and fail as one."""
        inputs = [
            [triton.get_input_tensor_by_name(request, name).as_numpy() for request in requests] for name in self._inputs
        ]
        try:
            outputs = call_graph(self._graph, [np.concatenate(arrays) for arrays in inputs], self._device)
        except Exception as error:
            # An uncaught exception can crash the server.
            return [triton.InferenceResponse([], triton.TritonError(type(error).__name__)) for _ in requests]
        split_indices = np.cumsum([len(array) for array in inputs[0]])[:-1]
        return [
            triton.InferenceResponse([triton.Tensor(*pair) for pair in zip(self._outputs, arrays, strict=True)])
            for arrays in zip(*(np.split(output, split_indices) for output in outputs), strict=True)
        ]
