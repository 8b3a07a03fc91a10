"""`deadpan serve` against the Python API: the latency that HTTP adds, and the rate of concurrent clients."""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from benchmarks.common import measure_throughput, parse_arguments, print_result, read_distinct_texts
from deadpan import Scorer

LATENCY_POST_COUNT = 300
ROUND_COUNT = 3


@contextmanager
def start_server(settings):
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = [sys.executable, "-m", "deadpan", "serve", "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(json.loads(line)["port"] for line in process.stderr if '"Serving"' in line)
        finally:
            process.terminate()


async def run_client(port, texts):
    """Send each text on one connection, and return the latencies. A raw socket leaves the cores to the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies = []
    for text in texts:
        started = time.perf_counter()
        body = json.dumps({"text": text}).encode()
        writer.write(b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        headers = await reader.readuntil(b"\r\n\r\n")
        verdict = json.loads(await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1])))
        assert "error" not in verdict, verdict
        latencies.append(time.perf_counter() - started)
    writer.close()
    return latencies


async def run_clients(port, texts, client_count):
    shared_texts = iter(texts)
    await asyncio.gather(*(run_client(port, shared_texts) for _ in range(client_count)))


def main():
    options = parse_arguments(__doc__, posts=6_000, clients=64, triton="", model="")
    settings = {name: value for name in ("triton", "model") if (value := getattr(options, name))}
    texts = read_distinct_texts(options.files)
    single_texts = texts[:LATENCY_POST_COUNT]
    batch_texts = texts[LATENCY_POST_COUNT:][: options.posts]
    with Scorer(**settings) as scorer, start_server(settings) as port:
        warm_up_texts = [f"warming up {index}" for index in range(256)]
        list(scorer.score_many(warm_up_texts))
        asyncio.run(run_clients(port, warm_up_texts, options.clients))

        python_ms = statistics.median(1_000 / measure_throughput(lambda t: scorer.score(*t), [t]) for t in single_texts)
        http_ms = 1_000 * statistics.median(asyncio.run(run_client(port, single_texts)))
        print_result("One post, Python API, median", f"{python_ms:.2f} ms")
        print_result("One post, HTTP, median", f"{http_ms:.2f} ms, {http_ms - python_ms:+.2f} ms")

        # The two alternate, so that a change of the machine's load affects both.
        batch_rates = []
        http_rates = []
        for index in range(ROUND_COUNT):
            part = batch_texts[index::ROUND_COUNT]
            batch_rates.append(measure_throughput(lambda part: list(scorer.score_many(part)), part))
            http_rates.append(
                measure_throughput(lambda part: asyncio.run(run_clients(port, part, options.clients)), part)
            )
    batch_rate = statistics.median(batch_rates)
    http_rate = statistics.median(http_rates)
    print_result("score_many", f"{batch_rate:,.0f} posts/s")
    print_result(f"{options.clients} HTTP clients", f"{http_rate:,.0f} posts/s, {http_rate / batch_rate:.0%} of that")


if __name__ == "__main__":
    main()
