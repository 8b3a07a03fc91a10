"""The contract tests of both inference backends."""

import numpy as np
import pytest
from tests.support.poison import POISON

from deadpan.errors import DeadpanError, InferenceError, OutageError
from deadpan.inference.local import LocalInference
from deadpan.inference.protocol import run_batched
from deadpan.inference.repository import find_manifest
from deadpan.inference.triton import TritonInference
from deadpan.preprocessing.tokenization import pad_token_ids
from deadpan.settings import SecuritySettings, TritonSettings


@pytest.fixture(params=["local", "triton"])
def open_backend(request, tiny_repository):
    if request.param == "local":
        return lambda: LocalInference(tiny_repository)
    address = request.getfixturevalue("tiny_triton").address
    return lambda: TritonInference(TritonSettings(triton=address), SecuritySettings())


async def test_row_is_independent_of_its_batch_and_padding(open_backend):
    inference = open_backend()
    for encoder in (await find_manifest(inference, None)).encoders:
        rows = [list(range(5, 8 + n % 9)) for n in range(encoder.graph.max_batch + 3)]
        (batched,) = await run_batched(inference, encoder.graph, [pad_token_ids(rows, encoder.lengths[-1])])
        (single,) = await inference.run(encoder.graph, [pad_token_ids(rows[4:5], encoder.lengths[0])])
        assert batched.shape == (len(rows), encoder.width)
        np.testing.assert_allclose(single[0], batched[4], atol=1e-4)
    await inference.close()


async def test_bad_input_and_missing_model_raise_different_errors(open_backend):
    inference = open_backend()
    manifest = await find_manifest(inference, "tiny")
    graph = manifest.encoders[1].graph
    with pytest.raises(InferenceError):
        await inference.run(graph, [pad_token_ids([POISON.encode()], 256)])
    with pytest.raises(OutageError):
        await inference.run(graph.model_copy(update={"version": 7}), [pad_token_ids([b"fine"], 256)])
    with pytest.raises(DeadpanError, match=f"Models: {manifest.label}"):
        await find_manifest(inference, "tiny@nonesuch")
    assert (await find_manifest(inference, manifest.label)).digest == manifest.digest
    await inference.close()
