"""A project at one moment, built and compiled, on which a `suite.Judge` tries calls."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gateway.config import Config, Settings
from gateway.engines.http import HttpOutbound
from gateway.engines.outbound import Outbound
from gateway.model.catalog import Catalog
from gateway.redaction import Redactor
from gateway.snapshot import Snapshot
from workbench.stand_in import StandIn


@dataclass(frozen=True)
class Bench:
    root: Path
    config: Config
    settings: Settings
    snapshot: Snapshot
    catalog: Catalog

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.for_config(self.config)


LIVE: Outbound = StandIn(HttpOutbound())
"""The real engines, for the bridge's loop."""
