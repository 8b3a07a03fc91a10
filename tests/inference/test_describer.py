import json
import runpy
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

from deadpan.inference import readers


@pytest.mark.parametrize(("on_gpu", "expected"), [(True, "cuda:3"), (False, "cpu")])
def test_triton_instance_uses_its_own_device(tmp_path, monkeypatch, on_gpu, expected):
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", ModuleType("triton_python_backend_utils"))
    source_directory = Path(readers.__file__).parent
    shutil.copy(source_directory / "describer.py", tmp_path / "reader.py")
    (tmp_path / "settings.json").write_text(json.dumps(readers.build_pretrained_settings("name", on_gpu)))
    model = runpy.run_path(str(source_directory / "triton_model.py"))["TritonPythonModel"]()
    model.initialize(
        {"model_repository": str(tmp_path.parent), "model_version": tmp_path.name, "model_instance_device_id": "3"}
    )
    assert model._reader._device == expected
