"""Every metric. Label values come from fixed sets or from the deployment, never from a post."""

import collections
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from deadpan.schemas.verdict import FILTERED_OUTCOME, INTERNAL_ERROR_CODES, SUPERSEDED_OUTCOME, Outcome, UncertainReason

_DURATION_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_AGE_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 3600, 21_600, 86_400)
_SIZE_BUCKETS = tuple(2**power for power in range(13))
_PROBABILITY_BUCKETS = tuple(round(0.05 * step, 2) for step in range(1, 21))
# A post's `lang` is user input, so any tag outside this set is counted as `other`.
_LANGUAGE_LABELS = frozenset({
    "ar", "bn", "de", "en", "es", "fa", "fil", "fr", "hi", "hi-Latn", "id", "it", "ja", "ko", "ms", "nl", "pl", "pt",
    "ru", "sv", "sw", "ta", "th", "tr", "uk", "ur", "vi", "zh",
})  # fmt: skip

Stage = Literal[
    "parse", "prepare", "media", "fetch", "decode", "image", "ocr", "cache_read", "encode", "head", "media_fusion",
    "decode_audio", "transcribe", "describe", "verdict", "spans", "produce",
]  # fmt: skip

STAGE_DESCRIPTIONS: dict[Stage, str] = {
    "parse": "Decoding, mapping and validating one Kafka fetch.",
    "prepare": "Normalising one batch's texts and context messages.",
    "media": "All media extraction of one batch. It includes `fetch` and the stages from `decode` to `transcribe`.",
    "fetch": "Loading one media item's bytes, with retries.",
    "decode": "Decoding one uncached item into key frames.",
    "image": "The image encoder, on one item's key frames.",
    "ocr": "OCR of one item's key frames.",
    "decode_audio": "Decoding the audio track of one uncached item.",
    "transcribe": "The speech model, on one segment of at most 30 s.",
    "cache_read": "One cache read of text embeddings.",
    "encode": "Tokenising and encoding the texts that missed the cache.",
    "head": "The head graph, on one batch's text-only candidates.",
    "media_fusion": "The fusion of one batch's candidates that have a frame. It includes `describe`.",
    "describe": "The describer, on one frame.",
    "verdict": "Building one batch's verdicts.",
    "spans": "Scoring the sentences of one batch's flagged posts. It includes a `cache_read`, `encode` and `head`.",
    "produce": "Producing one batch's output records, until Kafka acknowledges them.",
}


class Metrics:
    """The Prometheus metrics of one process, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def create_counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(f"deadpan_{name}", help, labels, registry=self.registry)

        def create_gauge(name: str, help: str, *labels: str) -> Gauge:
            return Gauge(f"deadpan_{name}", help, labels, registry=self.registry)

        def create_histogram(name: str, help: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"deadpan_{name}", help, labels, registry=self.registry, buckets=buckets)

        self.posts = create_counter(
            "posts", "Records processed: scored, not_assessed, deleted, rejected, superseded or passed_over.", "outcome"
        )
        self.sarcastic = create_counter("sarcastic_posts", "Posts classified as sarcastic.")
        self.uncertain = create_counter("uncertain_posts", "Uncertain verdicts, by `uncertain_reason`.", "reason")
        self.language_posts = create_counter(
            "language_posts", "Scored posts, by `lang`: a common language, other or unknown.", "lang"
        )
        self.language_sarcastic = create_counter(
            "language_sarcastic_posts", "Posts classified as sarcastic, by `lang`.", "lang"
        )
        self.emotions = create_counter("emotions", "Scored posts, by `emotion` label.", "emotion")
        self.dead_letters = create_counter("dead_letters", "Dead letters, by error code.", "code")
        self.skipped = create_counter("skipped_parts", "Skipped parts of posts, such as media, by code.", "code")
        self.cache_lookups = create_counter("cache_lookups", "Cache lookups: hit or miss.", "result")
        self.cache_errors = create_counter(
            "cache_errors", "Failed calls to Redis. They slow scoring, but fail no post."
        )
        self.stage_seconds = create_histogram(
            "stage_seconds", "The duration of each stage.", _DURATION_BUCKETS, "stage"
        )
        self.verdict_age = create_histogram(
            "verdict_age_seconds", "From a post's timestamp to its acknowledged verdict.", _AGE_BUCKETS
        )
        self.batch_size = create_histogram("batch_size", "Records in a batch.", _SIZE_BUCKETS)
        self.probability = create_histogram("sarcasm_probability", "Probabilities of sarcasm.", _PROBABILITY_BUCKETS)
        self.lag = create_gauge(
            "consumer_lag", "Offsets not yet processed, in this worker's partitions.", "topic", "partition"
        )
        self.repairs = create_counter("repairs", "Outputs written again, as an older record's may have replaced them.")
        self.ambiguous_tombstones = create_counter(
            "ambiguous_tombstones", "Tombstones taken for deletes on an input topic that is not keyed by post id."
        )
        self.http_requests = create_counter("http_requests", "Requests to POST /v1/score, by HTTP status.", "status")
        self.http_request_seconds = create_histogram(
            "http_request_seconds", "The duration of a request to POST /v1/score.", _DURATION_BUCKETS
        )
        self.outage = create_gauge("outage", "1 while the worker waits for this server.", "server")
        self.model = create_gauge("model_info", "1 for the model in use.", "model")

        # A series that first appears at 1 shows no increase, so an alert would miss its first event.
        for outcome in ("scored", "not_assessed", "deleted", "rejected", SUPERSEDED_OUTCOME, FILTERED_OUTCOME):
            self.posts.labels(outcome)
        for code in INTERNAL_ERROR_CODES:
            self.dead_letters.labels(code)
        for reason in get_args(UncertainReason):
            self.uncertain.labels(reason)
        for result in ("hit", "miss"):
            self.cache_lookups.labels(result)

    def time_stage(self, stage: Stage) -> AbstractContextManager[object]:
        """Return a context manager that observes its duration in `stage_seconds`."""
        timer: AbstractContextManager[object] = self.stage_seconds.labels(stage).time()
        return timer

    def record_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        """Count `outcomes`. They are aggregated first, because each call to a metric takes a lock."""
        counts: collections.Counter[tuple[Counter, str]] = collections.Counter()
        sarcastic_count = 0
        for outcome in outcomes:
            if "error" in outcome:
                counts.update([(self.posts, "rejected"), (self.dead_letters, outcome["error"]["code"])])
                continue
            counts[self.posts, outcome["status"]] += 1
            for part in outcome["skipped"]:
                counts[self.skipped, part["code"]] += 1
            tag = outcome.get("lang")
            language = tag if tag in _LANGUAGE_LABELS else "other" if tag else "unknown"
            if outcome["status"] == "scored":
                counts[self.language_posts, language] += 1
            if sarcasm := outcome["sarcasm"]:
                self.probability.observe(sarcasm["probability"])
                sarcastic_count += sarcasm["sarcastic"]
                counts[self.language_sarcastic, language] += sarcasm["sarcastic"]
                if reason := sarcasm.get("uncertain_reason"):
                    counts[self.uncertain, reason] += 1
            if emotion := outcome["emotion"]:
                counts[self.emotions, emotion["label"]] += 1
        self.sarcastic.inc(sarcastic_count)
        for (counter, label), count in counts.items():
            counter.labels(label).inc(count)
