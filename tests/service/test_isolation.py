"""A slow post delays only the records of its own id."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tests.support.commands import wait_until
from tests.support.media_server import serve_media
from tests.support.streams import generate_posts

SLOW = "¶"


class StallingProxy(grpc.GenericRpcHandler):
    """Forwards gRPC calls to Triton, except that one whose token ids hold SLOW never gets a response."""

    def __init__(self, channel):
        self._channel = channel

    def service(self, call):
        def forward(request, context):
            if np.array(list(SLOW.encode()), np.int32).tobytes() not in request:
                return self._channel.unary_unary(call.method)(request)
            cancelled = threading.Event()
            if context.add_callback(cancelled.set):
                cancelled.wait()
            return b""

        return grpc.unary_unary_rpc_method_handler(forward)


@pytest.fixture
def stalling_triton(tiny_triton):
    with grpc.insecure_channel(tiny_triton.address) as channel:
        server = grpc.server(ThreadPoolExecutor(32), [StallingProxy(channel)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(0).wait()


def test_hanging_media_delays_only_its_own_post_and_holds_the_commit(open_streams, default_triton):
    with serve_media() as server:
        streams = open_streams(partitions=1, triton=default_triton)
        hanging = {"id": "hanging", "text": "look", "media": server.create_media("/hang")}
        image = {"id": "image", "text": "look", "media": server.create_media("/image")}
        reply = {"id": "reply", "text": "sure", "parent_id": "hanging"}
        before = generate_posts(5)
        streams.send([*before, hanging, reply, {"id": "hanging", "deleted": True}, image, *generate_posts(20, 1)])
        worker = streams.start_worker(media_hosts=server.host, media_timeout=600, parent_lookup=True)
        wait_until(lambda: len(streams.read_messages("output")) == 26)
        wait_until(lambda: streams.fetch_offsets()[0][0] == len(before) and worker.get_metric("consumer_lag") == 3)

        server.released.set()
        verdicts, _ = streams.wait_until_drained()
    assert streams.find_stale_posts() == []
    used = {verdict["post_id"]: verdict["used"] for verdict in verdicts}
    assert "image" in used["hanging"] and "context" in used["reply"]


def test_post_that_times_out_while_probes_pass_is_dead_lettered_alone(open_streams, stalling_triton):
    streams = open_streams(partitions=1, triton=stalling_triton)
    streams.send([*generate_posts(10, 1), {"id": "slow", "text": f"a {SLOW}"}, *generate_posts(10, 2)])
    streams.start_worker(triton_timeout=2)
    verdicts, (dead_letter,) = streams.wait_until_drained()
    assert len(verdicts) == 20
    assert dead_letter["error"]["code"] == "inference_failed" and "timed out" in dead_letter["error"]["message"]
