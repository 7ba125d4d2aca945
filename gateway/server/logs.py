"""The gateway's log. Each line is redacted as it is written, whoever wrote it."""

import asyncio
import logging
import re
import sys
from collections.abc import Callable
from logging.handlers import RotatingFileHandler

from gateway.long_steps import is_large
from gateway.model.trace import Evaluation, EvaluatorRecord, Trace
from gateway.redaction import Redactor

log = logging.getLogger("gateway.calls")

_FILE_BYTES = 4 * 1024 * 1024
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")


class Formatter(logging.Formatter):
    def __init__(self, prefix: str = "") -> None:
        super().__init__(f"%(asctime)s %(levelname)-7s {prefix}%(message)s", "%Y-%m-%dT%H:%M:%S%z")
        self.redactor: Callable[[], Redactor] = Redactor

    def format(self, record: logging.LogRecord) -> str:
        """Only a record's first line starts at the margin, so no caller's text can pass for a record."""
        text = self.redactor().text(super().format(record).rstrip())
        return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text).replace("\n", "\n    ")


def start(level: str, prefix: str = "", file: str | None = None) -> Formatter:
    """Log to standard error, or to a file of bounded size.

    Libraries stay at `warning`: their debug lines hold headers and bodies.
    """
    handler: logging.Handler = logging.StreamHandler(sys.stderr)
    if file:
        handler = RotatingFileHandler(file, "a", _FILE_BYTES, 1, "utf-8", errors="backslashreplace")
    handler.setFormatter(formatter := Formatter(prefix))
    logging.basicConfig(
        level=max(logging.WARNING, getattr(logging, level.upper())), handlers=[handler], force=True
    )
    for package in ("gateway", "workbench"):
        logging.getLogger(package).setLevel(level.upper())
    return formatter


def log_evaluation(evaluation: Evaluation, redactor: Redactor) -> None:
    """Failures and warnings at `warning`, what is stopped, asked or changed at `info`, else `debug`."""
    trace, decision, request = evaluation.trace, evaluation.enforced, evaluation.request
    if trace.listing:
        log_evaluation(trace.listing, redactor)
    links = [*trace.chain, trace]
    records = [link.evaluator for link in links if link.evaluator]
    broken = next((record for record in records if record.status == "error"), None)
    if broken or decision.warnings:
        level = logging.WARNING
    else:
        is_news = not decision.proceeds or trace.approval or decision.rewritten is not None
        level = logging.INFO if is_news else logging.DEBUG
    if not (log.isEnabledFor(level) or any(link.action and link.action.logs for link in links)):
        return
    if is_large(request.params, request.output and request.output.value):  # It is searched for secrets.
        asyncio.get_running_loop().run_in_executor(None, _write, evaluation, records, level, redactor)
    else:
        _write(evaluation, records, level, redactor)


def _write(evaluation: Evaluation, records: list[EvaluatorRecord], level: int, redactor: Redactor) -> None:
    trace, decision, request = evaluation.trace, evaluation.enforced, evaluation.request
    clean = redactor.for_reasons_of(evaluation).text
    for link in (*trace.chain, trace):
        _log_evaluator(link, clean)
    if log.isEnabledFor(level):
        subject = f"{request.namespace} {request.method} {request.target or ''}".rstrip()
        names = ", ".join(record.name for record in records if record.name)
        cause = "; ".join(_causes(evaluation, records))
        log.log(
            level,
            "%s%s: %s%s in %.1f ms%s%s",
            clean(subject)[:500],
            f" ({request.output.kind})" if request.output else "",
            "withheld" if evaluation.is_withheld else decision.outcome,
            "" if trace.mode == "enforce" else f" ({trace.mode} mode)",
            trace.ms,
            f" [{names}]" if names else "",
            f": {clean(cause)[:2000]}" if cause else "",
        )


def _causes(evaluation: Evaluation, records: list[EvaluatorRecord]) -> list[str]:
    trace = evaluation.trace
    causes = [
        f"{record.name}: {record.detail}" if trace.chain else record.detail
        for record in records
        if record.detail
    ]
    if approval := trace.approval:
        causes = [" ".join(filter(None, ("approval", approval.id, "is", approval.status))), *approval.reasons]
    elif not causes and evaluation.enforced.message:
        causes = [evaluation.enforced.message]
    if trace.removed:
        causes.append(f"{len(trace.removed)} redacted")
    return [*causes, f"marked {', '.join(marks)}"] if (marks := evaluation.marks_added) else causes


def _log_evaluator(trace: Trace, clean: Callable[[str], str]) -> None:
    if not (record := trace.evaluator):
        return
    name = record.name
    engine = f"{record.engine} {record.decision_path}" if record.decision_path else record.engine
    for exchange in trace.exchanges if log.isEnabledFor(logging.DEBUG) else ():
        if exchange.schema_error:
            outcome = "does not fit result_schema"
        elif exchange is trace.exchanges[-1] and trace.engine_result is None:
            outcome = record.reason_code.short
        else:
            outcome = "ok"
        status = f"HTTP {exchange.status}" if exchange.status else "no reply"
        source = ", stand-in model" if exchange.source == "stand-in" else ""
        log.debug("%s: %s query %s (%s%s) in %.1f ms", name, engine, outcome, status, source, exchange.ms)
    for line in trace.action.logs if trace.action else ():
        level = {"info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}[line.level]
        if log.isEnabledFor(level):
            log.log(level, "%s: action logged: %s", name, clean(line.message))
