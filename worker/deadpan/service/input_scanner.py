"""Finding the later records of given posts by reading the input topic."""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Container

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from deadpan.kafka.messages import MessageParser, get_post
from deadpan.kafka.offsets import Offsets
from deadpan.kafka.reader import read_offsets
from deadpan.kafka.versions import RecordVersion, Versions


class InputScanner:
    """Reads the input from `start_offsets` on, and keeps the versions of `post_ids`. Each call resumes the last."""

    def __init__(
        self, consumer: AIOKafkaConsumer, parser: MessageParser, post_ids: Container[str], start_offsets: Offsets
    ) -> None:
        self._consumer = consumer
        self._parser = parser
        self._post_ids = post_ids
        self._positions = start_offsets
        self._versions: defaultdict[str, set[RecordVersion]] = defaultdict(set)

    async def find_newer(self, versions: Versions) -> dict[str, list[RecordVersion]]:
        """Read up to the current end of the topic. Return the versions that supersede `versions`, newest first."""
        self._consumer.assign(list(self._positions))
        end_offsets = await self._consumer.end_offsets(list(self._positions))
        async for messages in read_offsets(self._consumer, self._positions, end_offsets):
            await asyncio.to_thread(self._add_messages, messages)
        self._positions = end_offsets
        newer = {
            post_id: [found for found in self._versions.get(post_id, ()) if found.supersedes(version)]
            for post_id, version in versions.items()
        }
        return {
            post_id: sorted(found, key=functools.cmp_to_key(_compare_newest_first))
            for post_id, found in newer.items()
            if found
        }

    def _add_messages(self, messages: list[ConsumerRecord]) -> None:
        for message in messages:
            post = get_post(self._parser.parse(message))
            if post and post.id in self._post_ids:
                self._versions[post.id].add(RecordVersion.from_message(message, post.deleted))


def _compare_newest_first(first: RecordVersion, second: RecordVersion) -> int:
    return -1 if first.supersedes(second) else 1
