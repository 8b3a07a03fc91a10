"""Logs: JSON lines on standard error, or plain text on a terminal. They never hold a post's content."""

import logging
import sys

import structlog

log = structlog.wrap_logger(logging.getLogger("deadpan"), [structlog.stdlib.render_to_log_kwargs])


def enable_library_warnings() -> None:
    """Call it after connecting to the servers, so that a startup failure is logged as one line."""
    logging.getLogger().setLevel(logging.WARNING)


def configure_logging() -> None:
    # The plain traceback formatter, because the rich one prints local variables.
    renderer = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=renderer,
            foreign_pre_chain=[
                structlog.stdlib.ExtraAdder(),
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.processors.TimeStamper("iso"),
                structlog.processors.format_exc_info,
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.CRITICAL, force=True)
    logging.getLogger("deadpan").setLevel(logging.INFO)
    # Faust logs each lifecycle step under the name of the module that subclasses it.
    logging.getLogger("deadpan.kafka.compat").setLevel(logging.WARNING)
