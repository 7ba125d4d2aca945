import logging
import re

import pytest

from gateway.redaction import Redactor
from gateway.server import logs
from tests.support.evaluations import judged


@pytest.fixture
def lines(caplog):
    def lines(evaluation, level):
        caplog.clear()
        with caplog.at_level(level, "gateway"):
            logs.log_evaluation(evaluation, Redactor())
        return [re.sub(r"[\d.]+ ms", "N ms", message) for message in caplog.messages]

    return lines


async def test_debug_has_each_engine_query(lines):
    evaluation = await judged("read", replies=["prose", 401])
    assert lines(evaluation, "DEBUG")[:2] == [
        "gate: llm query does not fit result_schema (HTTP 200) in N ms",
        "gate: llm query remote_auth_failed (HTTP 401) in N ms",
    ]
    [failure] = lines(evaluation, "WARNING")
    assert failure.startswith("default tools/call read: failed in N ms [gate]: ")


async def test_a_pass_is_quiet_and_a_secret_argument_stays_out(lines):
    assert lines(await judged("read"), "INFO") == []
    assert lines(await judged("chatty", {"password": "hunter22"}), "INFO") == [
        "gate: action logged: [REDACTED]"
    ]
    assert lines(await judged("drop", {"password": "hunter22"}, mode="audit"), "INFO") == [
        "default tools/call drop: block (audit mode) in N ms [gate]: [REDACTED]"
    ]


def test_no_text_can_forge_a_line_or_steer_a_terminal():
    formatter = logs.Formatter()
    formatter.redactor = lambda: Redactor(["planted-key"])
    record = logging.makeLogRecord({"msg": "planted-key\n2026 INFO ok\r\x1b[2J", "levelname": "INFO"})
    assert formatter.format(record).endswith(" [REDACTED]\n    2026 INFO ok\\r\\x1b[2J")
