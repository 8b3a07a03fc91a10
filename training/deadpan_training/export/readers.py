"""The parts of a repository that run on Triton's Python backend: OCR, the describer and speech recognition."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from deadpan.inference import readers
from deadpan.schemas.manifest import Graph, ReaderKind
from deadpan_training.export.configs import DYNAMIC_DIM, TensorSpec, build_config
from deadpan_training.export.parts import Part
from deadpan_training.export.version import compute_graph_version

_PIXELS = ("pixels", TensorSpec((DYNAMIC_DIM, DYNAMIC_DIM, 3), "TYPE_UINT8"))
_SAMPLES = ("samples", TensorSpec((DYNAMIC_DIM,), "TYPE_INT16"))


def plan_speech_part(name: str, speech_model: str, on_gpu: bool) -> Part:
    """The repository holds only the model's name, so that it is not downloaded until audio arrives."""
    part = plan_reader_part(name, "speech", readers.build_pretrained_settings(speech_model, on_gpu), on_gpu, 1)
    return replace(part, is_scalable=True, is_for_media=True)


def plan_reader_part(
    name: str, kind: ReaderKind, settings: Mapping[str, object], on_gpu: bool, instance_count: int
) -> Part:
    """Return the part of a Python-backend model. Its artifact is source files, so its version hashes them."""
    source_directory = Path(readers.__file__).parent
    sources = {"model.py": source_directory / "triton_model.py", "reader.py": source_directory / f"{kind}.py"}
    input_name, input_spec = _SAMPLES if kind == "speech" else _PIXELS
    graph = Graph(
        name=f"{name}_{kind}",
        version=compute_graph_version(*sources.values(), settings),
        inputs=(input_name,),
        outputs=("words__0",),
        max_batch=0,
        on_gpu=on_gpu,
        reader=kind,
    )

    def write(directory: Path) -> None:
        for filename, source in sources.items():
            shutil.copyfile(source, directory / filename)
        (directory / readers.SETTINGS_FILE).write_text(json.dumps(settings))

    outputs = [TensorSpec((DYNAMIC_DIM,), "TYPE_UINT8")]
    return Part(graph, build_config(graph, [input_spec], outputs, instance_count), write)
