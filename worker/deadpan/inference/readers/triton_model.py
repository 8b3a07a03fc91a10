"""A reader as a model of Triton's Python backend. Export copies this file in as `model.py`, beside `reader.py`."""

import json
import runpy
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        directory = Path(arguments["model_repository"]) / arguments["model_version"]
        settings = json.loads((directory / "settings.json").read_bytes())
        if settings.get("on_gpu"):
            settings["gpu_index"] = int(arguments["model_instance_device_id"])
        self._reader = runpy.run_path(str(directory / "reader.py"))["Reader"](**settings)

    def execute(self, requests: list[Any]) -> list[Any]:
        arrays = (request.inputs()[0].as_numpy() for request in requests)
        return [triton.InferenceResponse([triton.Tensor("words__0", self._reader(array))]) for array in arrays]
