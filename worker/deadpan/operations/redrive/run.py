"""Rescoring the candidates, without overwriting an edit or a delete."""

import itertools
from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from deadpan.bootstrap import build_mapping, open_pipeline
from deadpan.kafka.connection import Cluster, list_partitions
from deadpan.kafka.messages import MessageParser, get_post
from deadpan.kafka.offsets import Offsets
from deadpan.kafka.output import OutputMessage
from deadpan.kafka.producer import ResultProducer
from deadpan.kafka.reader import read_messages_at
from deadpan.kafka.versions import RecordVersion, Versions, find_lowest_offsets
from deadpan.operations.redrive.candidates import CandidateFinder, RedriveCandidate
from deadpan.operations.redrive.decision_settings import adopt_worker_threshold
from deadpan.operations.redrive.retention import fetch_complete_since
from deadpan.pipeline.pipeline import Pipeline
from deadpan.schemas.record import Record
from deadpan.service.input_scanner import InputScanner
from deadpan.service.reconciler import Reconciler
from deadpan.settings import ScoringSettings, TopicSettings

_CHUNK_SIZE = 64


async def run_redrive(cluster: Cluster, topics: TopicSettings, settings: ScoringSettings, since: str) -> Counter[str]:
    """Return the count of each result. A second run repeats nothing that succeeded."""
    await cluster.require_topics(topics.get_topics_by_flag())
    counts = Counter[str]()
    parser = MessageParser(build_mapping(settings))
    async with AsyncExitStack() as stack:
        reader = await stack.enter_async_context(cluster.open_reader())
        complete_since = await fetch_complete_since(cluster, reader, topics.output)
        finder = CandidateFinder(cluster, topics, reader, parser, counts)
        await finder.read_topics(since)
        versions = finder.redriven | {post_id: candidate.version for post_id, candidate in finder.candidates.items()}
        if not versions:
            return +counts
        settings = await adopt_worker_threshold(settings, reader, finder.worker_verdict, finder.worker_text_verdict)
        pipeline = await stack.enter_async_context(open_pipeline(settings))
        producer = ResultProducer(cluster, topics)
        stack.push_async_callback(producer.close)
        scanner = InputScanner(reader, parser, versions, await _find_scan_offsets(reader, topics.input, versions))
        reconciler = Reconciler(topics, reader, pipeline, pipeline.score, producer.deliver_with_timeout)
        rescorer = _Rescorer(parser, pipeline, producer, scanner, reconciler, counts)

        await reconciler.reconcile(finder.redriven, scanner.find_newer)
        for chunk in itertools.batched(finder.candidates.items(), _CHUNK_SIZE, strict=False):
            candidates = dict(chunk)
            messages = await _load_messages(reader, topics.input, candidates, complete_since)
            counts["no_longer_stored"] += len(candidates) - len(messages)
            await rescorer.rescore(candidates, messages)
    return +counts


class _Rescorer:
    def __init__(
        self,
        parser: MessageParser,
        pipeline: Pipeline,
        producer: ResultProducer,
        scanner: InputScanner,
        reconciler: Reconciler,
        counts: Counter[str],
    ) -> None:
        self._parser = parser
        self._pipeline = pipeline
        self._producer = producer
        self._scanner = scanner
        self._reconciler = reconciler
        self._counts = counts

    async def rescore(self, candidates: Mapping[str, RedriveCandidate], messages: Mapping[str, ConsumerRecord]) -> None:
        records: dict[str, Record] = {}
        versions: Versions = {}
        for post_id, message in messages.items():
            record = self._parser.parse(message)
            post = get_post(record)
            if isinstance(record, Record) and post and post.id == post_id:
                records[post_id] = record
                versions[post_id] = RecordVersion.from_message(message, post.deleted)
            else:
                self._counts["still_rejected"] += 1

        versions = await self._exclude_superseded(versions)
        batches = self._pipeline.split_batches(records[post_id] for post_id in versions)
        outcomes = [outcome for batch in batches for outcome in await self._pipeline.score(batch)]
        # Scoring media can take a long time.
        current = await self._exclude_superseded(versions)

        outputs: list[OutputMessage] = []
        for post_id, outcome in zip(versions, outcomes, strict=True):
            if post_id not in current:
                continue
            if "error" not in outcome:
                outcome["revision"] = candidates[post_id].revision + 1
            output = self._producer.encoder.encode(outcome, messages[post_id])
            if "error" in output.outcome:
                self._counts["still_rejected"] += 1
            elif output.outcome["id"] == candidates[post_id].verdict_id:
                self._counts["unchanged"] += 1
            else:
                outputs.append(output)
        for output in await self._producer.deliver_with_timeout(outputs):
            self._counts["still_rejected" if "error" in output.outcome else "rescored"] += 1
        # An edit or a delete can still arrive between the last check and the write.
        await self._reconciler.reconcile(versions, self._scanner.find_newer)

    async def _exclude_superseded(self, versions: Versions) -> Versions:
        superseded = await self._scanner.find_newer(versions)
        self._counts["superseded"] += len(superseded)
        return {post_id: version for post_id, version in versions.items() if post_id not in superseded}


async def _load_messages(
    reader: AIOKafkaConsumer, topic: str, candidates: Mapping[str, RedriveCandidate], complete_since: float
) -> dict[str, ConsumerRecord]:
    """Return the input message of each candidate for which a later delete would still be visible."""
    locations = {post_id: candidate.version.get_location(topic) for post_id, candidate in candidates.items()}
    stored = await read_messages_at(reader, locations.values())
    messages = {}
    for post_id, candidate in candidates.items():
        if locations[post_id] in stored:
            messages[post_id] = stored[locations[post_id]]
        elif candidate.message and (candidate.version.is_delete or candidate.version.timestamp >= complete_since):
            messages[post_id] = candidate.message
    return messages


async def _find_scan_offsets(reader: AIOKafkaConsumer, topic: str, versions: Versions) -> Offsets:
    """Return an offset in every partition, before which no record can supersede one of `versions`."""
    oldest = find_lowest_offsets(topic, versions.values())
    # A version from release 0.1.0 has the time of its output, which is later than that of its record.
    oldest_messages = await read_messages_at(reader, oldest.items())
    timestamp = min(item.timestamp for item in (*versions.values(), *oldest_messages.values()))
    partitions = await list_partitions(reader, topic, "--input")
    reader.assign(partitions)
    end_offsets = await reader.end_offsets(partitions)
    matches = await reader.offsets_for_times(dict.fromkeys(partitions, max(0, timestamp)))
    return {
        partition: min(match.offset if match else end_offsets[partition], oldest.get(partition, end_offsets[partition]))
        for partition, match in matches.items()
    }
