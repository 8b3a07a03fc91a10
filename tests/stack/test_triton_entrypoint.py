import shutil

from tests.support.commands import wait_until
from tritonclient.grpc import InferenceServerClient


def test_broken_version_takes_down_neither_readiness_nor_the_working_version(
    stack, start_triton, tiny_repository, tmp_path
):
    model = shutil.copytree(tiny_repository / "tiny_head", tmp_path / "repository" / "tiny_head")
    (working_version,) = (path.name for path in model.glob("[0-9]*"))

    def add_broken_version(version):
        (model / "partial").mkdir()
        (model / "partial" / "model.pt").write_text("not a graph")
        (model / "partial").rename(model / version)

    add_broken_version("1")
    triton = start_triton(stack, model.parent)
    with InferenceServerClient(triton.address) as client:
        wait_until(lambda: client.is_model_ready("tiny_head", working_version), 120)
        add_broken_version("2")

        def has_failed_while_serving():
            assert client.is_server_ready() and client.is_model_ready("tiny_head", working_version)
            return "failed to load 'tiny_head' version 2" in triton.log_path.read_text()

        wait_until(has_failed_while_serving, 120)
        wait_until(lambda: has_failed_while_serving() and not list(stack.directory.glob("models-*/tiny_head/2")))
