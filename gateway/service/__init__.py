"""The live gateway: the one owner of mutable state, and the only place where effects are committed.

Service        starts and stops the parts below, and judges requests.
ActiveConfig   turns the active revisions into the snapshot that requests are judged by.
Reloader       applies the files, and says how they differ from what runs.
Forwards       discovers the upstream servers and watches their health.
Judge          evaluates a request, commits its effects if they still hold, and has it audited.
OpenGates      warns of namespaces that do not enforce, and of misspelt tools.
LiveWorld      the catalog, with the copies that actions have made.
View           the catalog, conversations and curated lists, as one client's request is judged with them.
"""

from gateway.service.active_config import Rejected
from gateway.service.reloading import Reloaded
from gateway.service.service import Service

__all__ = ["Rejected", "Reloaded", "Service"]
