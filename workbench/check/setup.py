"""Evaluators, postures, connections and builds that do not do what they seem to."""

from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, urlsplit

from gateway.config.evaluators import hidden_evaluators
from gateway.config.placeholders import variables_in
from gateway.config.posture import Posture
from gateway.config.settings import SETTINGS_NAME
from gateway.config.yamltext import Location
from gateway.files import shown_path
from gateway.model.errors import suggest
from gateway.network import is_loopback
from gateway.redaction import Redactor
from gateway.redaction.patterns import is_secret_name
from workbench.check.context import CheckContext
from workbench.check.findings import Finding, some
from workbench.project.actions import Actions
from workbench.replies.stand_in import is_stand_in

_OPEN_POSTURES = {
    ("on_failure", "allow"): (
        "A request goes through whenever its engine or action fails, which a caller may be able to cause.",
        "Set `on_failure: deny`.",
    ),
    ("no_match", "allow"): (
        "A request that no evaluator covers goes through unjudged.",
        "Set `no_match: deny`, and add an allow rule for what should be judged.",
    ),
    ("mode", "audit"): (
        "Audit mode records decisions and refuses nothing.",
        "Set `mode: enforce` when ready.",
    ),
    ("mode", "disabled"): ("No rule and no evaluator runs here.", "Set `mode: enforce`."),
}


def stand_ins(context: CheckContext) -> Iterator[Finding]:
    connections = context.config.connections
    for position, connection in enumerate(connections.llm.values()):
        users = [
            each.name for each in context.evaluators if each.definition.connection(connections) is connection
        ]
        if users and is_stand_in(connection):
            yield context.in_config(
                (connection.section, position, "url"),
                "note",
                "stand-in",
                f"The stand-in judges for {some(users)}. It is not a model, and protects nothing.",
                "Give this connection a real model and url before you deploy.",
            )


def shadowed_evaluators(context: CheckContext) -> Iterator[Finding]:
    hidden = {place[0]: message for place, message in hidden_evaluators(context.config.evaluators or ())}
    for position, evaluator in enumerate(context.evaluators):
        trigger, at = evaluator.definition.trigger, context.place(evaluator, "trigger")
        firsts = [
            context.hiding(evaluator, name) for name in context.project.namespaces if trigger.covers(name)
        ]
        if position in hidden:
            cause, _, fix = hidden[position].partition(" would. ")
            yield context.in_config(at, "error", "hidden-evaluator", f"The {cause} would.", fix)
        elif all(firsts):
            yield context.in_config(
                at,
                "warning",
                "hidden-evaluator",
                f"`{evaluator.name}` runs in no namespace that the project names: only the first match does, "
                f"and there that is {some(first.name for first in firsts if first)}.",
                "To run both, give that one `on_pass: next`, unless this one is for later namespaces.",
            )


def unused_rego(context: CheckContext) -> Iterator[Finding]:
    rego = context.snapshot.rego
    for evaluator in context.evaluators:
        engine = evaluator.definition.engine
        if rego and engine.type == "opa" and engine.connection in rego.connections and not evaluator.rego:
            yield context.in_config(
                context.place(evaluator, "engine", "decision_path"),
                "warning",
                "unused-rego",
                f"No file under policy/ declares a package for `{engine.decision_path}`, "
                f"so `{evaluator.name}` asks whatever listens at the address of `{engine.connection}`.",
                "Make the package and the path agree, unless that server is your own.",
            )


def unknown_actions(context: CheckContext) -> Iterator[Finding]:
    own = [name for name, action in Actions(context.project.root).items() if action.folder]
    for name in context.project.settings.actions.keys() - own:
        yield Finding(
            "warning",
            "unknown-action",
            f"`[actions.{name}]` has no effect, as there is no folder actions/{name}.",
            suggest(name, own).strip() or "Remove it.",
            str(context.project.root / SETTINGS_NAME),
        )


def postures(context: CheckContext) -> Iterator[Finding]:
    governance = context.config.governance
    written: dict[Location, Posture] = {("governance", "default"): governance.default}
    written |= {
        ("governance", "namespaces", name): posture for name, posture in governance.namespaces.items()
    }
    for at, posture in written.items():
        for (key, value), (message, fix) in _OPEN_POSTURES.items():
            if getattr(posture, key) == value and not (key == "no_match" and not posture.allows_unjudged):
                yield context.in_config((*at, key), "warning", "fail-open", message, fix)

    for evaluator in context.evaluators:
        skipped = [
            name
            for name in context.project.namespaces
            if evaluator.is_skipped(governance.posture(name)) and context.runs_in(evaluator, name)
        ]
        if skipped:
            yield context.in_config(
                context.place(evaluator, "engine"),
                "warning",
                "basic-audit",
                f"Basic audit asks no external engine, so `{evaluator.name}` is skipped in {some(skipped)} "
                "and the trail will not show what it would refuse.",
                "Set `audit_level: full`.",
            )


def credentials(context: CheckContext) -> Iterator[Finding]:
    config = context.config
    urls: dict[Location, str] = {
        ("forwards", position, "address"): forward.address for position, forward in enumerate(config.forwards)
    }
    for connection in config.connections:
        names = [entry["name"] for entry in config.document.data[connection.section]]
        at = (connection.section, names.index(connection.name))
        urls[(*at, "url")] = connection.url
        for key in connection.literal_secrets:
            # Local servers often want a placeholder there.
            is_local = is_loopback(urlsplit(connection.url).hostname or "")
            yield context.in_config(
                (*at, *key),
                "warning" if is_local else "error",
                "literal-key",
                f"The {key[-1]} of `{connection.name}` is in a file that goes into git.",
                "Put it in a variable and write `env:ITS_NAME`. If it was ever committed, revoke it.",
            )
    for position, forward in enumerate(config.forwards):
        for name, value in forward.headers.items():
            if is_secret_name(name) and not variables_in(value):
                yield context.in_config(
                    ("forwards", position, "headers", name),
                    "error",
                    "literal-key",
                    f"The header {name} of `{forward.name}` is in a file that goes into git.",
                    "Put it in a variable and write `${ITS_NAME}`. If it was ever committed, revoke it.",
                )
    for place, url in urls.items():
        if _holds_a_credential(url, context.project.redactor):
            fix = "Take it out of the URL. If it was ever committed, revoke it."
            yield context.in_config(place, "error", "literal-key", "This URL holds a credential.", fix)
    for problem in config.connection_problems:
        fix = "Replays need none; live calls and `serve` do."
        yield Finding(
            "note", "missing-credential", f"Here, {problem.message}", fix, problem.file, problem.line
        )


def credentials_in_settings(context: CheckContext) -> Iterator[Finding]:
    settings, redactor = context.project.settings, Redactor()
    otlp = settings.telemetry.otlp

    def literal(values: Mapping[str, str]) -> Iterator[str]:
        for name, value in values.items():
            is_secret = (is_secret_name(name) and value) or redactor.text(value) != value
            if is_secret and not variables_in(value):
                yield name

    found = []
    for name, server in settings.servers.items():
        found += [f"servers.{name}.env.{key}" for key in literal(server.env)]
        found += [f"servers.{name}.headers.{key}" for key in literal(server.headers)]
        if any(redactor.text(each) != each for each in server.args):
            found.append(f"servers.{name}.args")
        if _holds_a_credential(server.url or "", redactor):
            found.append(f"servers.{name}.url")
    if otlp:
        headers = {name: value.get_secret_value() for name, value in otlp.headers.items()}
        found += [f"telemetry.otlp.headers.{key}" for key in literal(headers)]
        if _holds_a_credential(otlp.endpoint or "", redactor):
            found.append("telemetry.otlp.endpoint")
    for place in found:
        yield Finding(
            "error",
            "literal-key",
            f"`{place}` holds a credential, in a file that goes into git and into an export.",
            "Put it in a variable, and write `env:ITS_NAME` under `env` or `headers`. "
            "If it was ever committed, revoke it.",
            shown_path(context.project.root / SETTINGS_NAME),
        )


def _holds_a_credential(url: str, redactor: Redactor) -> bool:
    parts = urlsplit(url)
    query = {name: value for name, value in parse_qsl(parts.query) if not variables_in(value)}
    return bool(parts.password and not variables_in(parts.password)) or redactor.data(query) != query


def ignored_sections(context: CheckContext) -> Iterator[Finding]:
    for name in context.config.ignored_sections:
        message = f"`{name}` is a Wanaku feature that this gateway ignores."
        yield context.in_config(
            (name,), "warning", "ignored-section", message, "Remove it, unless Wanaku needs it."
        )


def builds(context: CheckContext) -> Iterator[Finding]:
    for evaluator in context.evaluators:
        action = context.project.actions[evaluator.definition.processor.path]
        if action.folder and action.stale:
            exists = action.component.exists()
            state = "was not built from its present source" if exists else "is not built yet"
            yield context.in_config(
                context.place(evaluator, "processor", "path"),
                "warning" if exists else "note",
                "stale-build",
                f"`{action.path}` {state}, so no case was run to check its fuel.",
                "Run `workbench build`, and commit actions/dist/.",
            )
