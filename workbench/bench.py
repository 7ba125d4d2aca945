"""A project at one moment, built and compiled, on which calls are tried."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from gateway.config import Config, Settings
from gateway.engines.http import HttpOutbound
from gateway.engines.outbound import Outbound
from gateway.model.action import ProcessorLimits
from gateway.model.catalog import Catalog
from gateway.model.trace import Evaluation
from gateway.pipeline import Ports, evaluate
from gateway.redaction import Redactor
from gateway.snapshot import Snapshot
from gateway.wasm import Runner
from workbench import faults
from workbench.calls import Call
from workbench.result import Result
from workbench.stand_in import StandIn


@dataclass(frozen=True)
class Bench:
    """Its coroutines run on the bridge's loop."""

    root: Path
    config: Config
    settings: Settings
    snapshot: Snapshot
    catalog: Catalog

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.for_config(self.config)

    async def evaluate(self, call: Call, outbound: Outbound) -> Evaluation:
        """A call's own scripted replies outrank `outbound`."""
        snapshot, limits, outbound = faults.staged(
            call.replies, self.snapshot, self.settings.processor, outbound
        )
        return await evaluate(
            call.request, snapshot, call.world(self.catalog), Ports(outbound, runner(limits))
        )

    async def run(self, call: Call, outbound: Outbound) -> Result:
        return Result(await self.evaluate(call, outbound), self.redactor)


@cache
def runner(limits: ProcessorLimits) -> Runner:
    return Runner(limits)


LIVE: Outbound = StandIn(HttpOutbound())
"""The real engines."""
