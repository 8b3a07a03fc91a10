"""Probing the model in the background, so that /readyz and the requests of an outage get an immediate answer."""

import asyncio
from typing import NoReturn

from deadpan.errors import DeadpanError, format_cli_message
from deadpan.observability.log import log
from deadpan.pipeline.pipeline import Pipeline

_PROBE_INTERVAL_SECONDS = 2.0


class ReadinessMonitor:
    def __init__(self, pipeline: Pipeline) -> None:
        self.is_ready = True
        self._pipeline = pipeline
        pipeline.metrics.outage.labels("inference").set_function(lambda: not self.is_ready)

    async def run_probes(self) -> NoReturn:
        while True:
            await asyncio.sleep(_PROBE_INTERVAL_SECONDS)
            try:
                await self._pipeline.check_health()
            except DeadpanError as error:
                if self.is_ready:
                    log.warning("Outage started", server="inference", cause=format_cli_message(error))
                self.is_ready = False
            else:
                if not self.is_ready:
                    log.info("Outage ended", server="inference")
                self.is_ready = True
