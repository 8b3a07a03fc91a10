"""Making a redrive decide as the workers do."""

from aiokafka import AIOKafkaConsumer, TopicPartition

from deadpan.bootstrap import open_pipeline
from deadpan.errors import DeadpanError
from deadpan.kafka.messages import parse_message
from deadpan.kafka.reader import read_messages_at
from deadpan.observability.log import log
from deadpan.pipeline.pipeline import Pipeline
from deadpan.pipeline.policy import compute_logit
from deadpan.schemas.post import Post
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import Sarcasm, Verdict
from deadpan.settings import ScoringSettings

# int8 and fp16 graphs differ from fp32 by about this much.
_MAX_LOGIT_DIFFERENCE = 0.25


async def adopt_worker_threshold(
    settings: ScoringSettings, reader: AIOKafkaConsumer, verdict: Verdict | None, text_verdict: Verdict | None
) -> ScoringSettings:
    """Return `settings` with the threshold of the workers' latest `verdict`, unless one or a policy is set.

    Raises DeadpanError if that threshold belongs to another model, or if `text_verdict` shows another base rate.
    """
    if not verdict or not verdict["sarcasm"]:
        return settings
    worker_threshold = verdict["sarcasm"]["threshold"]
    decision = settings.decision
    if decision.policy or (decision.threshold is not None and decision.base_rate is not None):
        return settings
    # Without Redis, so that scoring an old record stores no parent embedding.
    async with open_pipeline(settings.replace(redis=None)) as pipeline:
        if decision.base_rate is None and text_verdict and text_verdict["model"] == pipeline.model:
            await _require_same_probability(pipeline, reader, text_verdict)
        sample = await _score_sarcasm(pipeline, Record({}, Post(id="sample", text="a sample post")))
    if decision.threshold is not None or not sample or sample["threshold"] == worker_threshold:
        return settings
    if pipeline.model != verdict["model"]:
        raise DeadpanError(
            f"the workers use threshold {worker_threshold} with {verdict['model']}, but this redrive would use "
            f"{sample['threshold']} with {pipeline.model}: pass --model {verdict['model']}, or --threshold"
        )
    log.info("Using the workers' threshold", threshold=worker_threshold)
    return settings.replace(threshold=worker_threshold)


async def _require_same_probability(pipeline: Pipeline, reader: AIOKafkaConsumer, verdict: Verdict) -> None:
    """A verdict does not state its base rate, so its post is scored again and the probabilities are compared."""
    source = verdict["source"]
    location = (TopicPartition(source["topic"], source["partition"]), int(source["offset"]))
    message = (await read_messages_at(reader, [location])).get(location)
    record = parse_message(message, pipeline.mapping) if message else None
    sarcasm = await _score_sarcasm(pipeline, record) if isinstance(record, Record) else None
    if not sarcasm or not verdict["sarcasm"]:
        return
    expected = verdict["sarcasm"]["probability"]
    if abs(_compute_logit(sarcasm["probability"]) - _compute_logit(expected)) > _MAX_LOGIT_DIFFERENCE:
        raise DeadpanError(
            f"the workers gave a post probability {expected}, but this redrive gives it {sarcasm['probability']} "
            f"at base rate {pipeline.base_rate}: pass the workers' --base-rate"
        )


async def _score_sarcasm(pipeline: Pipeline, record: Record) -> Sarcasm | None:
    (outcome,) = await pipeline.score([record])
    return None if "error" in outcome else outcome["sarcasm"]


def _compute_logit(probability: float) -> float:
    # Probabilities are rounded to four decimals, so the logits of smaller ones are imprecise.
    return compute_logit(min(max(probability, 1e-3), 1 - 1e-3))
