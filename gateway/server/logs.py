"""The gateway's log. Each line is redacted as it is written, whoever wrote it."""

import logging
import re
import sys
from collections.abc import Callable
from logging.handlers import RotatingFileHandler

from gateway.model.trace import Evaluation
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
    """Failures and warnings at `warning`, refusals and actions' own lines at `info`, the rest at `debug`."""
    trace, decision, request = evaluation.trace, evaluation.enforced, evaluation.request
    if trace.listing:
        log_evaluation(trace.listing, redactor)
    record, run = trace.evaluator, trace.action
    if record and record.status == "error":
        level = logging.WARNING
    else:
        level = logging.WARNING if decision.warnings else logging.DEBUG if decision.proceeds else logging.INFO
    if not (log.isEnabledFor(level) or (run and run.logs)):
        return

    clean = redactor.knowing_from(evaluation).text
    subject = f"{request.namespace} {request.method} {request.target or ''}".rstrip()
    name = record.name if record else None
    if record and log.isEnabledFor(logging.DEBUG):
        engine = f"{record.engine} {record.decision_path}" if record.decision_path else record.engine
        for exchange in trace.exchanges:
            if exchange.schema_error:
                outcome = "does not fit result_schema"
            elif exchange is trace.exchanges[-1] and trace.engine_result is None:
                outcome = record.reason_code.short
            else:
                outcome = "ok"
            status = f"HTTP {exchange.status}" if exchange.status else "no reply"
            source = ", stand-in model" if exchange.source == "stand-in" else ""
            log.debug("%s: %s query %s (%s%s) in %.1f ms", name, engine, outcome, status, source, exchange.ms)
    for line in run.logs if run else ():
        line_level = {"info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}[line.level]
        if log.isEnabledFor(line_level):
            log.log(line_level, "%s: action logged: %s", name, clean(line.message))
    if log.isEnabledFor(level):
        cause = (record.detail if record else "") or decision.message or ""
        log.log(
            level,
            "%s: %s%s in %.1f ms%s%s",
            clean(subject)[:500],
            decision.outcome,
            "" if trace.mode == "enforce" else f" ({trace.mode} mode)",
            trace.ms,
            f" [{name}]" if name else "",
            f": {clean(cause)[:2000]}" if cause else "",
        )
