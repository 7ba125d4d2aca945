"""One evaluator on one request: its engine, then its action, then what that means for the request."""

import logging
from collections.abc import Container, Iterable, Iterator
from time import perf_counter
from typing import NamedTuple

from msgspec import Struct

from gateway.config.posture import Posture
from gateway.engines.base import Query
from gateway.engines.outbound import Outbound
from gateway.model import jsontext
from gateway.model.action import ActionInput, ActionRun
from gateway.model.catalog import Catalog, Entry
from gateway.model.decision import Decision, Outcome
from gateway.model.effects import NO_EFFECTS, Curation, Effects, Question
from gateway.model.reasons import BLOCKED, MALFORMED, Failure, Reason
from gateway.model.request import CONVERSATION_ARGUMENT, Request
from gateway.model.trace import EvaluatorRecord, Note, Stage, Step, Trace
from gateway.pipeline import advice
from gateway.pipeline.candidates import Under
from gateway.redaction import Redactor
from gateway.snapshot import Evaluator
from gateway.wasm import Runner

_TOO_LARGE = (
    Reason.INPUT_TOO_LARGE,
    Reason.HISTORY_TOO_LARGE,
    Reason.RESULT_TOO_LARGE,
    Reason.CONTEXT_EXCEEDED,
)
_OUTAGES = (
    Reason.CONNECTION_UNAVAILABLE,
    Reason.REMOTE_UNAVAILABLE,
    Reason.REMOTE_AUTH_FAILED,
    Reason.PROCESSOR_UNAVAILABLE,
)
_log = logging.getLogger(__name__)


class Ports(Struct, frozen=True):
    outbound: Outbound
    runner: Runner
    redactor: Redactor | None = None
    """A `redact` rule removes the values that this one was told of."""


class Judgement(NamedTuple):
    decision: Decision
    effects: Effects = NO_EFFECTS


async def run_evaluator(
    evaluator: Evaluator, request: Request, posture: Posture, world: Under, ports: Ports, trace: Trace
) -> Judgement:
    engine = evaluator.definition.engine
    path = engine.decision_path if engine.type == "opa" else None
    record = trace.evaluator = EvaluatorRecord(
        "evaluated", Reason.EVALUATED, evaluator.name, engine.type, path
    )
    trace.steps.append(Step("trigger", "ok", evaluator.name))
    if evaluator.is_skipped(posture):
        record.status, record.reason_code = "not_evaluated", Reason.EXTERNAL_SKIPPED
        trace.steps.append(
            Step("engine", "skipped", "basic audit asks no external engine; audit_level: full does")
        )
        return Judgement(_undetermined(Reason.EXTERNAL_SKIPPED))

    started = perf_counter()
    stage: Stage = "engine"
    try:
        query = Query(request, request.text_arguments(), world, trace)
        if query.arguments.get(CONVERSATION_ARGUMENT, world.id) != world.id:
            trace.notes.append(advice.CALLER_CHOOSES_CONVERSATION)
        if evaluator.definition.conversation and not query.conversation().messages:
            raise Failure(Reason.CONVERSATION_REQUIRED, "there is no conversation behind this call")
        result = await _ask_engine(evaluator, query, ports.outbound)
        stage = "action"
        run = await _run_action(evaluator, query, result, world, ports.runner)
        return _judgement_of(run, request, world.catalog, record, trace)
    except Failure as failure:
        stage = "schema" if failure.reason is Reason.SCHEMA_INVALID else stage
        return Judgement(
            failed(failure, stage, _posture_for(failure, request, posture, trace), record, trace)
        )
    except Exception as error:
        # A fault of ours must follow on_failure like any other, not escape as an unjudged request.
        _log.exception("Evaluator %s broke unexpectedly", evaluator.name)
        fault = Failure(
            Reason.INTERNAL_ERROR, f"an unexpected {type(error).__name__}; the log has its traceback"
        )
        return Judgement(failed(fault, stage, _posture_for(fault, request, posture, trace), record, trace))
    finally:
        record.ms = (perf_counter() - started) * 1000


def _posture_for(failure: Failure, request: Request, posture: Posture, trace: Trace) -> Posture:
    """For an output, `on_failure` covers only an outage. A server can bring about any other failure."""
    if not request.output or failure.reason in _OUTAGES:
        return posture
    status = trace.exchanges[-1].status or 0 if trace.exchanges else 0
    is_down = status in (404, 429) or status > 501
    return posture if is_down else posture.model_copy(update={"on_failure": "deny"})


async def _ask_engine(evaluator: Evaluator, query: Query, outbound: Outbound) -> str:
    trace, definition = query.trace, evaluator.definition.engine
    try:
        result = trace.engine_result = await evaluator.engine.answer(query, outbound)
    finally:
        trace.steps += _replies(trace)
    if not trace.exchanges:
        trace.steps.append(Step("engine", "ok", definition.type))
    elif definition.type != "llm":
        trace.steps.append(Step("engine", "ok", f"{trace.exchanges[0].source} reply", trace.exchanges[0].ms))
    elif definition.result_schema is not None:
        trace.steps.append(Step("schema", "ok", "the reply fits"))
    return result


def _replies(trace: Trace) -> list[Step]:
    """A step for each answer that a model gave, and for the schema's complaint about the first."""
    if not (trace.evaluator and trace.evaluator.engine == "llm"):
        return []
    steps = []
    for exchange in trace.exchanges:
        if exchange.reply and exchange.reply.strip():
            steps.append(Step("engine", "ok", f"{exchange.source} reply", exchange.ms))
        if exchange.schema_error and exchange is trace.exchanges[0]:
            steps.append(Step("schema", "failed", f"{exchange.schema_error}; asking for a correction"))
    return steps


async def _run_action(
    evaluator: Evaluator, query: Query, result: str, world: Under, runner: Runner
) -> ActionRun:
    request, trace = query.request, query.trace
    given = ActionInput(
        request.method,
        request.namespace,
        request.target,
        query.arguments,
        result,
        world.id,
        world,
        evaluator.engine.verify,
        trace.time,
        request.caller,
        world.marks,
        world.earlier_calls,
        request.output,
    )
    run = trace.action = await runner.run(evaluator.component, given)
    if run.failure:
        raise Failure(run.failure, run.detail, closed=run.closed)
    if run.question is not None and request.target is None:
        raise Failure(
            Reason.PROCESSOR_EXECUTION_FAILED,
            f"The action asked for a person, and {request.method} cannot wait for one.",
        )
    notes = advice.about_action(run, request, runner.limits.fuel)
    is_ours = request.output or evaluator.component.extensions  # Then Wanaku could not run it at all.
    trace.notes += (note for note in notes if not (is_ours and note.kind == "portability"))
    return run


def _judgement_of(
    run: ActionRun,
    request: Request,
    catalog: Catalog,
    record: EvaluatorRecord,
    trace: Trace,
) -> Judgement:
    if run.refusal:
        record.action, record.detail = run.refusal
        trace.steps.append(Step("action", "refused", f"{record.action}: {record.detail}", run.ms))
        return Judgement(_refusal(record), Effects(marks=tuple(run.marks)) if request.output else NO_EFFECTS)

    if any(tool.renamed_from for tool in run.copies):
        run.copies[:] = list(_not_left_out(run.copies, {tool.name for tool in run.copies}, trace))
    outcome, tools, curation = Outcome.PASS, None, None
    record.action = "set_metadata" if run.metadata else "pass"
    if run.warnings:
        outcome, record.action, record.detail = Outcome.WARN, "warn", "; ".join(run.warnings)
    if request.method == "tools/list":
        if run.tools is not None:
            outcome, record.action = Outcome.FILTER, "filter_tools"
            tools = _listable(run, request.namespace, catalog, trace)
        curation = Curation(request.namespace, tools)
    question = None if run.question is None else Question((f"evaluator {record.name}: {run.question}",))
    if run.question is not None:
        record.action, record.detail = "ask", run.question
    if run.rewritten is not None:
        outcome, record.action = Outcome.REWRITE, "rewrite"
    said = record.detail if tools is None else f"{len(tools)} kept"
    trace.steps.append(Step("action", "ok", f"{record.action}: {said}" if said else record.action, run.ms))
    decision = Decision(
        outcome, Reason.EVALUATED, None, None, tools, tuple(run.warnings), run.metadata, run.rewritten
    )
    if not (curation or run.copies or run.marks or question):
        return Judgement(decision)
    return Judgement(decision, Effects(curation, tuple(run.copies), tuple(run.marks), question=question))


def _listable(run: ActionRun, namespace: str, catalog: Catalog, trace: Trace) -> tuple[str, ...]:
    """The named tools that the namespace will hold once this run's copies replace the earlier ones."""
    held = {tool.name: tool for tool in catalog.listed("tool", namespace) if tool.copied_from is None}
    held |= {tool.name: tool for tool in run.copies if tool.namespace == namespace and tool.enabled}
    named = dict.fromkeys(run.tools or ())
    if dropped := [name for name in named if name not in held]:
        shown = jsontext.dumps([name[:80] for name in dropped[:10]])
        trace.notes.append(
            Note("hint", f"filter-tools named tools that `{namespace}` does not hold: {shown}.")
        )
    kept = (held[name] for name in named if name in held)
    return tuple(tool.name for tool in _not_left_out(kept, named, trace))


def _not_left_out(tools: Iterable[Entry], chosen: Container[str], trace: Trace) -> Iterator[Entry]:
    """A curator that leaves out a name has left out every server's tool of that name."""
    for tool in tools:
        if tool.own_name in chosen:
            yield tool
        else:
            trace.notes.append(
                Note("hint", f"`{tool.name[:80]}` is left out, because `{tool.own_name[:80]}` is.")
            )


def _refusal(record: EvaluatorRecord) -> Decision:
    if record.action == "block":
        message = f"blocked by evaluator {record.name}: {record.detail}"
        return Decision(Outcome.BLOCK, record.reason_code, BLOCKED, message)
    # That detail names the model's server and quotes it, which is for the author alone.
    detail = advice.TOO_LONG if record.reason_code is Reason.CONTEXT_EXCEEDED else record.detail
    message = f"evaluator {record.name}: malformed input \N{EM DASH} {detail}"
    return Decision(Outcome.MALFORMED, record.reason_code, MALFORMED, message)


def _undetermined(reason: Reason) -> Decision:
    return Decision(Outcome.UNDETERMINED, reason, BLOCKED, f"evaluator: {reason.short}")


def failed(
    failure: Failure, stage: Stage, posture: Posture, record: EvaluatorRecord, trace: Trace
) -> Decision:
    reason = record.reason_code = failure.reason
    record.detail = failure.detail
    if reason is Reason.NO_REPLY:
        record.status = "not_evaluated"
        trace.steps.append(Step(stage, "skipped", failure.detail))
        return _undetermined(reason)
    # What a caller can bring about is not left to on_failure, or it could pad its way past a gate.
    if reason in advice.REFUSALS:
        record.action = "reject_malformed" if reason in _TOO_LARGE else "block"
        trace.steps.append(Step(stage, "refused", failure.detail))
        trace.notes += advice.REFUSALS[reason]
        return _refusal(record)
    allows = posture.on_failure == "allow" and not failure.closed and reason is not Reason.CONVERSATION_LOST
    record.status, record.action = "error", "pass" if allows else "block"
    spent = trace.action or (trace.exchanges[-1] if trace.exchanges and stage == "engine" else None)
    trace.steps.append(Step(stage, "failed", failure.detail, spent.ms if spent else 0.0))
    if allows:
        return Decision(Outcome.FAILED, reason)
    return Decision(Outcome.FAILED, reason, BLOCKED, f"evaluator: {reason.short}")


def not_done(failure: Failure, stage: Stage, trace: Trace) -> Decision:
    """Something that a rule rests on cannot be read or stored. That is not left to `on_failure`."""
    reason = failure.reason
    record = trace.evaluator = trace.evaluator or EvaluatorRecord("error", reason)
    record.status, record.reason_code, record.action, record.detail = "error", reason, "block", failure.detail
    trace.steps.append(Step(stage, "failed", failure.detail))
    cause = f": {failure.detail}" if reason is Reason.TOO_MANY_CONVERSATIONS else ""
    return Decision(Outcome.FAILED, reason, BLOCKED, f"evaluator: {reason.short}{cause}")
