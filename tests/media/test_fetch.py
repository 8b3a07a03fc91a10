"""These tests contact only their own loopback servers. Other addresses are passed to `is_public` alone."""

import asyncio
import time
from collections import Counter
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from deadpan.media import limits
from deadpan.media.addresses import is_public
from deadpan.media.content import load_content
from deadpan.media.fetch import Fetcher
from deadpan.media.limits import MediaError
from deadpan.schemas.post import Media


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.64.0.1", "0.0.0.0", "224.0.0.1",
     "::1", "::", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::7f00:1", "2002:a00:1::", "::7f00:1"],
)  # fmt: skip
def test_internal_addresses(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"])
def test_public_addresses(address):
    assert is_public(address)


@pytest.fixture
async def server():
    request_counts = Counter()

    async def handle_request(request):
        request_counts[request.path] += 1
        if request.path == "/slow":
            await asyncio.sleep(float(request.query.get("seconds", 1)))
        if "retry_after" in request.query and request_counts[request.path] == 1:
            return web.Response(status=429, headers={"Retry-After": request.query["retry_after"]})
        if request.path == "/endless":
            await (response := web.StreamResponse()).prepare(request)
            for _ in range(limits.MAX_BYTES // 2**20 + 2):
                await response.write(bytes(2**20))
            return response
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"] or request.url)
        flaky = request.path == "/flaky" and request_counts["/flaky"] < 3
        return web.Response(body=b"image", status=503 if flaky else int(request.query.get("status", 200)))

    application = web.Application()
    application.router.add_get("/{name}", handle_request)
    async with TestServer(application, host="127.0.0.1") as server:
        server.request_counts = request_counts
        yield server


async def fetch_result(url, hosts="127.0.0.1", fetcher=None, timeout_seconds=10, post_id="1"):
    active_fetcher = fetcher or Fetcher(hosts, timeout_seconds)
    try:
        return await active_fetcher.fetch(str(url), post_id)
    except MediaError as error:
        assert "127.0.0.1" not in str(error)
        return error.code, error.retryable
    finally:
        if not fetcher:
            await active_fetcher.close()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_by_default(server, host):
    assert await fetch_result(f"http://{host}:{server.port}/a", hosts="") == ("forbidden_address", False)
    assert not server.request_counts


async def test_each_redirect_is_checked(server):
    assert await fetch_result(server.make_url("/a?to=/b")) == b"image"
    assert await fetch_result(server.make_url(f"/a?to=http://localhost:{server.port}/c")) == (
        "forbidden_address",
        False,
    )
    assert await fetch_result(server.make_url("/a?to=ftp://localhost/c")) == ("invalid_url", False)
    assert await fetch_result(server.make_url("/a?to=")) == ("unreachable", False)
    assert not server.request_counts["/c"]


async def test_only_transient_errors_are_retried(server):
    assert await fetch_result(server.make_url("/flaky")) == b"image"
    assert await fetch_result(server.make_url("/busy?status=503")) == ("http_error", True)
    assert await fetch_result(server.make_url("/gone?status=404")) == ("http_error", False)
    assert (server.request_counts["/busy"], server.request_counts["/gone"]) == (3, 1)
    assert await fetch_result(server.make_url("/slow"), timeout_seconds=0.1) == ("fetch_timeout", True)
    assert await fetch_result(server.make_url("/endless")) == ("too_large", False)


@pytest.mark.parametrize("path", ["/slow?seconds=5", "/slow?seconds=0.6&status=404", "/busy?status=503"])
async def test_circuit_breaker_opens_for_several_posts_but_not_for_one(server, path):
    for post_ids, expected in (("11111", b"image"), ("12345", ("host_down", True))):
        fetcher = Fetcher("127.0.0.1", 1)
        await asyncio.gather(*(fetch_result(server.make_url(path), fetcher=fetcher, post_id=n) for n in post_ids))
        assert await fetch_result(server.make_url("/healthy"), fetcher=fetcher, post_id="other") == expected
        await fetcher.close()


async def test_failing_redirect_target_does_not_open_the_first_hosts_breaker(server):
    fetcher = Fetcher("127.0.0.1,localhost", 10)
    url = server.make_url("/a").with_query(to=f"http://localhost:{server.port}/busy?status=503")
    await asyncio.gather(*(fetch_result(url, fetcher=fetcher, post_id=post_id) for post_id in "12345"))
    assert await fetch_result(url, fetcher=fetcher) == ("host_down", True)
    assert await fetch_result(server.make_url("/healthy"), fetcher=fetcher) == b"image"
    await fetcher.close()


@pytest.mark.parametrize("retry_after", ["120", "9" * 400, formatdate(time.time() + 86_400, usegmt=True)], ids=range(3))
async def test_long_retry_after_pauses_the_host(server, retry_after):
    fetcher = Fetcher("127.0.0.1", 10)
    url = server.make_url("/limited").with_query(retry_after=retry_after)
    outcomes = [await fetch_result(url, fetcher=fetcher, post_id=post_id) for post_id in "12"]
    await fetcher.close()
    assert outcomes == [("http_error", True), ("host_down", True)] and server.request_counts["/limited"] == 1


@pytest.mark.parametrize("retry_after", ["1", "soon", "-5"])
async def test_short_or_invalid_retry_after_is_retried(server, retry_after):
    assert await fetch_result(server.make_url("/limited").with_query(retry_after=retry_after)) == b"image"


async def test_only_a_large_body_reserves_memory_and_the_wait_is_not_timed(server):
    reservations = []

    async def reserve_memory():
        reservations.append(await asyncio.sleep(1.1))

    fetcher = Fetcher("127.0.0.1", 1)
    assert await fetcher.fetch(str(server.make_url("/a")), "1", reserve_memory) == b"image" and not reservations
    with pytest.raises(MediaError, match="over 20 MB"):
        await fetcher.fetch(str(server.make_url("/endless")), "1", reserve_memory)
    await fetcher.close()
    assert len(reservations) == 1


async def test_inline_data_and_paths(tmp_path):
    (tmp_path / "a").write_bytes(b"\xfb\xff")
    for fields in ({"data": "+/8="}, {"data": "-_\n8"}, {"url": "data:image/png;base64,+/8="}, {"path": "a"}):
        assert await load_content(Media(**fields), tmp_path, None) == b"\xfb\xff"
    with pytest.raises(MediaError, match="from Kafka"):
        await load_content(Media(path=str(tmp_path / "a")), None, None)
