"""The stock peer inside a plain Faust agent. Arguments: brokers, input topic, output topic."""

import asyncio
import sys

import faust

from benchmarks.peers import BATCH_SIZE, load_stock_baseline


async def main(brokers, source, destination):
    classify = load_stock_baseline()
    app = faust.App(f"stock-{source}", broker=f"kafka://{brokers}", web_enabled=False, topic_disable_leader=True)
    verdicts = app.topic(destination)

    @app.agent(app.topic(source))
    async def score_posts(stream):
        async for posts in stream.take(BATCH_SIZE, within=0.1):
            for post, labels in zip(posts, classify([post["text"] for post in posts]), strict=True):
                await verdicts.send(key=post["id"], value={"post_id": post["id"], "labels": labels})

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
