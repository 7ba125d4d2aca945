"""A sample's caller, as the settings of a project or a gateway make it."""

from time import time_ns
from typing import Any

from gateway.config import Settings
from gateway.config.callers import FORBIDDEN, OIDC_PREFIX, forbidding
from gateway.model.caller import Caller
from gateway.model.decision import Decision, Outcome
from gateway.model.effects import Effects
from gateway.model.errors import suggest
from gateway.model.reasons import DENIED
from gateway.model.request import Request
from gateway.model.trace import Evaluation, Step, Trace

CALLER_UNKNOWN = "caller_unknown"


def with_roles(caller: Caller, settings: Settings) -> Caller:
    """A declared caller has the roles that it is declared with, whichever it had when it was captured."""
    declared = settings.callers.get(caller.name)
    return Caller(caller.name, tuple(declared.roles)) if declared else caller


def turned_away(request: Request, settings: Settings) -> Evaluation | None:
    """What becomes of a request that the listener would not let in, in any mode."""
    name = request.caller.name
    if not name:
        return None
    if not (name in settings.callers or name.startswith(OIDC_PREFIX)):
        # Not a denial, or a misspelt name would pass every case that expects one.
        advice = suggest(name, settings.callers) if settings.callers else ""
        message = (
            f"workbench.toml declares no caller '{name}'.{advice} For a token's subject, give its roles."
        )
        decision = Decision(Outcome.UNDETERMINED, CALLER_UNKNOWN, DENIED, message)
        step = Step("policy", "skipped", message)
    elif cause := forbidding(settings.callers, settings.oidc, request.caller, request.namespace):
        decision = Decision(Outcome.DENIED, FORBIDDEN, DENIED, cause)
        step = Step("policy", "refused", f"{cause}: see its namespaces in workbench.toml")
    else:
        return None
    trace = Trace(time=time_ns() // 1_000_000 if request.time is None else request.time, steps=[step])
    return Evaluation(request, decision, decision, Effects(), trace)


def callers_in(settings: Settings) -> list[dict[str, Any]]:
    """Each with its `name`, `roles` and `namespaces`. Those of the OIDC provider are one."""
    callers: list[dict[str, Any]] = [
        {"name": name, "roles": caller.roles, "namespaces": caller.namespaces}
        for name, caller in settings.callers.items()
    ]
    if oidc := settings.oidc:
        callers.append({"name": f"{OIDC_PREFIX}*", "roles": [], "namespaces": oidc.namespaces})
    return callers
