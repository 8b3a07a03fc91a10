"""`deadpan demo`."""

from deadpan.cli.stack import Model, exit_on_signals
from deadpan.extras import require_all_extra
from deadpan.settings import BuildSettings
from deadpan.settings.kafka import DEFAULT_OUTPUT_TOPIC


def demo(settings: BuildSettings, model: Model = None) -> None:
    """Send sample posts through Kafka, a worker, Redis and Triton, and print their verdicts."""
    from deadpan.cli.display import VerdictTable

    with require_all_extra("deadpan demo"):
        from deadpan.stack.demo import run_demo
        from deadpan_training.export.cached import build_full_repository

    exit_on_signals()
    # The samples are text, so no image model is downloaded.
    verdicts = run_demo(build_full_repository(model, settings.replace(media="off")))
    print(f"\nRead back from the topic {DEFAULT_OUTPUT_TOPIC}, by {verdicts[0][1]['model']}. ? means uncertain.\n")
    table = VerdictTable()
    for text, verdict in verdicts:
        table.print_outcome(text, verdict)
