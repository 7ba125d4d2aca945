"""The management API's answer: `{"data": ..., "error": null}` or `{"data": null, "error": "text"}`."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from gateway.model import jsontext


def answer(data: Any) -> Response:
    return Response(jsontext.encode({"data": data, "error": None}), media_type="application/json")


def error(text: str) -> bytes:
    return jsontext.encode({"data": None, "error": text})


def refuse(status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(error(text), status, headers, "application/json")
