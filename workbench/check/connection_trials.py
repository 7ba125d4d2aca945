"""One harmless request to each of a project's connections, by the road that its engine takes."""

import asyncio
from collections.abc import Iterable
from time import perf_counter
from typing import Literal, NamedTuple

from gateway.config import Config, Settings
from gateway.config.connections import Connection, LlmConnection, OpaConnection, SystemOneConnection
from gateway.config.evaluators import OpaEngine
from gateway.engines import wrapping
from gateway.engines.base import read_json
from gateway.engines.completions import Choice, read_completion
from gateway.engines.http import HttpOutbound
from gateway.engines.llm import chat_call
from gateway.engines.outbound import HttpCall, Outbound
from gateway.model.reasons import Failure, Reason
from gateway.rego import FOLDER, Rego
from workbench.project.presets import MOCK_ONLY, preset_at
from workbench.replies.stand_in import is_stand_in


class Trial(NamedTuple):
    connection: Connection
    status: Literal["works", "fails", "skipped"]
    notes: list[str]


async def try_connections(
    config: Config, settings: Settings, rego: Rego | None, only: Iterable[Connection] | None = None
) -> list[Trial]:
    outbound = HttpOutbound()
    try:
        return await asyncio.gather(
            *(_try(each, config, settings, rego, outbound) for each in only or config.connections)
        )
    finally:
        await outbound.close()


async def _try(
    connection: Connection, config: Config, settings: Settings, rego: Rego | None, outbound: Outbound
) -> Trial:
    if is_stand_in(connection):
        return Trial(
            connection, "skipped", ["It is the stand-in, which only matches words and is not a model."]
        )
    timeout_ms, started = connection.timeout_ms or settings.limits.model_timeout_ms, perf_counter()
    preset, notes = preset_at(connection.url), []
    try:
        if isinstance(connection, LlmConnection):
            notes = await _ask_model(connection, timeout_ms, outbound)
        elif isinstance(connection, SystemOneConnection):
            await _ask_system_one(connection, timeout_ms, outbound)
        elif isinstance(connection, OpaConnection):
            own = [
                each for each in config.evaluators or () if each.connection(config.connections) == connection
            ]
            remote = [each.engine for each in own if not (rego and rego.answers(each))]
            if own and not remote:
                return Trial(connection, "skipped", [f"The Rego under {FOLDER}/ answers in its place."])
            paths = (engine.decision_path for engine in remote if isinstance(engine, OpaEngine))
            await _ask_opa(connection, next(paths, "workbench/doctor"), outbound)
    except Failure as failure:
        trial = Trial(connection, "fails", [failure.detail])
    else:
        took = f"It answered in {(perf_counter() - started) * 1000:,.0f} ms, and may take {timeout_ms:,}."
        trial = Trial(connection, "works", [took, *notes])
    if preset and not preset.has_met_the_service:
        trial.notes.append(f"The preset for {preset.title} was {MOCK_ONLY}.")
    return trial


async def _ask_model(connection: LlmConnection, timeout_ms: int, outbound: Outbound) -> list[str]:
    call = chat_call(connection, 'Answer with this JSON alone: {"ok": true}', "Are you there?", timeout_ms)
    reply = await outbound.post(call)
    completion = read_completion(reply, call)
    choice = Choice.of(completion)
    choice.require((text := choice.text) and wrapping.read(text).answer)
    return [f"The model refuses {default}, so that is left out." for default in reply.refused]


async def _ask_system_one(connection: SystemOneConnection, timeout_ms: int, outbound: Outbound) -> None:
    question = {"type": "noul", "instructions": "Is this a greeting?"}
    body = {"state": {"text": "Hello"}, "model": connection.model, "questions": {"greeting": question}}
    await _require_object(HttpCall(connection, "/v1/systemone", body, timeout_ms), outbound)


async def _ask_opa(connection: OpaConnection, path: str, outbound: Outbound) -> None:
    await _require_object(
        HttpCall(connection, f"/v1/data/{path}", {"input": {}}, connection.timeout_ms), outbound
    )


async def _require_object(call: HttpCall, outbound: Outbound) -> None:
    failed = Reason.REMOTE_ENGINE_FAILED
    if not isinstance(read_json(await outbound.post(call), call, failed, failed), dict):
        raise Failure(failed, "the reply is not a JSON object. Check the connection's url.")
