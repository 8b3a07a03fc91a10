"""Parsing fetched messages into jobs, and choosing each job's lane."""

from aiokafka import ConsumerRecord

from deadpan.concurrency import collect_results
from deadpan.errors import DeadpanError, format_cli_message
from deadpan.kafka.messages import MessageParser
from deadpan.observability.log import log
from deadpan.pipeline.pipeline import Pipeline
from deadpan.schemas.content_check import ContentCheck
from deadpan.schemas.post import Post
from deadpan.schemas.record import ParseResult, Record
from deadpan.service.scheduler import Job, Lane, LaneLimits

# A third batch would only split the same posts into smaller batches, each with its own fixed cost.
_TEXT_SLOT_COUNT = 2
_MIN_MEDIA_SLOT_COUNT = 4
_MAX_MEDIA_SLOT_COUNT = 64
_ISOLATED_SLOT_COUNT = 4
# In short text posts.
_MAX_TEXT_LANE_COST = 16
_CONTENT_CHECK_RECORD_COUNT = 100
_MAX_INLINE_BYTES = 64 * 1024


class JobRouter:
    """Creates the jobs of one worker. `lane_limits` configures their Scheduler."""

    def __init__(self, pipeline: Pipeline, parent_lookup: bool) -> None:
        self._pipeline = pipeline
        self._parent_lookup = parent_lookup
        self._parser = MessageParser(pipeline.mapping, self._report_ambiguous_tombstone)
        self._has_reported_tombstone = False
        self._content_check = ContentCheck()
        self._parsed_count = 0
        # A media post mostly waits on the network, so the lane holds the cost of four batches.
        media_slot_count = 4 * pipeline.batch_size // max(pipeline.media_item_cost, 1)
        self.lane_limits = {
            Lane.TEXT: LaneLimits(_TEXT_SLOT_COUNT, pipeline.batch_size),
            Lane.LONG_TEXT: LaneLimits(_TEXT_SLOT_COUNT, pipeline.batch_size),
            Lane.MEDIA: LaneLimits(min(max(media_slot_count, _MIN_MEDIA_SLOT_COUNT), _MAX_MEDIA_SLOT_COUNT), 1),
            Lane.ISOLATED: LaneLimits(_ISOLATED_SLOT_COUNT, 1),
        }

    async def create_jobs(self, messages: list[ConsumerRecord]) -> list[Job | None]:
        """Return a job for each message, or None for a filtered event. Raises OutageError. One call at a time."""
        mapping = self._pipeline.mapping
        may_block = mapping is not None and mapping.reads_schemas
        may_block |= any(message.serialized_value_size > _MAX_INLINE_BYTES for message in messages)
        return await collect_results(map(self._create_job, messages), may_block)

    def _create_job(self, message: ConsumerRecord) -> Job | None:
        record = self._parser.parse(message)
        if self._parsed_count < _CONTENT_CHECK_RECORD_COUNT:
            self._check_content(record)
        if not isinstance(record, Record):
            return None
        post = record.content
        if not isinstance(post, Post):
            return Job(message, record, Lane.TEXT, 1, None)
        if post.deleted:
            return Job(message, record, Lane.TEXT, 1, post.id)
        cost = self._pipeline.estimate_cost(record)
        if self._pipeline.needs_image_models(record):
            lane = Lane.MEDIA
        else:
            lane = Lane.LONG_TEXT if cost > _MAX_TEXT_LANE_COST else Lane.TEXT
        return Job(message, record, lane, cost, post.id, post.parent_id if self._parent_lookup else None)

    def _check_content(self, result: ParseResult) -> None:
        """It only logs: anyone can write empty posts, and they must not stop a worker."""
        self._content_check.observe(result)
        self._parsed_count += 1
        if self._parsed_count == _CONTENT_CHECK_RECORD_COUNT and (error := self._content_check.get_error()):
            log.error(format_cli_message(DeadpanError(error)))

    def _report_ambiguous_tombstone(self) -> None:
        self._pipeline.metrics.ambiguous_tombstones.inc()
        if not self._has_reported_tombstone:
            self._has_reported_tombstone = True
            log.warning("A tombstone's key was taken for a post id, although the input topic is not keyed by post id")
