"""The live gateway: the one owner of mutable state, and the only place where effects are committed.

Service     starts and stops the parts below, judges requests, and reloads the files.
Rules       turns the active revisions into the snapshot that requests are judged by.
Forwards    discovers the upstream servers and watches their health.
LiveWorld   the catalog, bindings, conversations and curated lists, as an evaluation reads them.
"""

from gateway.service.service import Reloaded, Service
from gateway.service.tracks import Rejected

__all__ = ["Rejected", "Reloaded", "Service"]
