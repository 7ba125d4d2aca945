"""Engine replies kept in a project, so that CI needs no key: recordings/CONNECTION/KEY.json.

One file a request, so that two branches never conflict, and a reviewer can read what was asked.
"""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateway.config.connections import LlmConnection
from gateway.engines import wrapping
from gateway.engines.completions import text_of
from gateway.engines.outbound import HttpCall, HttpReply
from gateway.engines.provider_errors import error_in
from gateway.files import shown_path
from gateway.model import jsontext
from gateway.model.errors import InvalidInput, Problem
from gateway.model.jsonvalue import as_value, dig
from gateway.redaction import REDACTED, Redactor
from workbench.replies.keys import canonical_request, key_of
from workbench.replies.recording_files import create, read_replies, rewrite

FOLDER = "recordings"
MOST_REPEATS = 1000

_FILE = re.compile(r"[0-9a-f]{32}\.json")
_TOKEN_COUNTS = ("prompt_tokens", "completion_tokens")

Sample = dict[str, Any]
"""One reply as it is stored."""


class Recording(Struct, frozen=True):
    """The place of one request's replies, whether or not there are any yet."""

    call: HttpCall
    request: bytes
    folder: str
    key: str
    path: str
    """Not a Path, which would cost a replay more than reading the file does."""

    @classmethod
    def of(cls, root: Path, call: HttpCall) -> "Recording":
        request = canonical_request(call)
        folder, key = _folder(root, call.connection.name), key_of(request)
        return cls(call, request, folder, key, f"{folder}{os.sep}{key}.json")

    def samples(self) -> dict[str, Sample]:
        """By the number of the repeat, from "1"."""
        try:
            return dict(read_replies(self.path))
        except (ValueError, TypeError, KeyError):
            raise self._damaged() from None

    def sample(self, repeat: int) -> Sample | None:
        """None too if another Rego, or another OPA, made the decision."""
        sample = self.samples().get(str(repeat))
        made_by = sample.get("rego") if isinstance(sample, dict) else None
        return sample if made_by == (self.call.rego and self.call.rego.sha256) else None

    def replay(self, sample: Sample) -> tuple[HttpReply, float]:
        """The reply, and the milliseconds that it took when it was recorded."""
        try:
            if "too_long" in sample:
                return _refusal_of_length(sample["too_long"]), float(sample["ms"])
            is_model = isinstance(self.call.connection, LlmConnection)
            text = sample["content"] if is_model else jsontext.dumps(sample["body"])
            if "echoes" in sample:
                text = _restored(text, sample["echoes"], self._asked(is_model))
            if is_model:
                choice = {"message": {"content": text}, "finish_reason": sample.get("finish_reason")}
                body = jsontext.encode({"choices": [choice], "usage": sample.get("usage")})
            else:
                body = text.encode(errors="backslashreplace")
            return HttpReply(200, body, "recorded", refused=tuple(sample.get("refused", ()))), float(
                sample["ms"]
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._damaged() from None

    def add(self, number: int, reply: HttpReply, ms: float, redactor: Redactor, scratch: str) -> Sample:
        """`reply` is one that the engine accepted, or one that says that the prompt is too long."""
        samples, sample = self.samples(), self._sample(reply, redactor)
        is_new, known = not samples, samples.get(str(number), {})
        if known | {"ms": 0} == sample | {"ms": 0}:
            return known
        sample = samples[str(number)] = sample | {"ms": round(ms, 1)}
        data = {
            "connection": self.call.connection.name,
            "path": self.call.path,
            "request": _in_lines(redactor.data(self.call.body)),
            "replies": dict(sorted(samples.items(), key=lambda item: item[0].zfill(9))),
        }
        if is_new:
            create(self.path, data, scratch)
        else:
            rewrite(self.path, data)
        return sample

    def _sample(self, reply: HttpReply, redactor: Redactor) -> Sample:
        """Only what an engine reads is kept: a provider's ids and account details are not."""
        sample: Sample
        is_model = isinstance(self.call.connection, LlmConnection)
        if is_model and (reply.cut_at or error_in(reply)):
            return {"too_long": {"status": reply.status, "cut_at": reply.cut_at}}
        body = jsontext.loads(reply.body)
        if is_model:
            choice = dig(body, "choices", 0)
            said, clean = _redacted_reply(text_of(choice) or "", redactor)
            sample = {"content": clean, "finish_reason": dig(choice, "finish_reason")}
            if reply.refused:
                sample["refused"] = list(reply.refused)
            counts = {key: dig(body, "usage", key) for key in _TOKEN_COUNTS}
            if usage := {key: count for key, count in counts.items() if isinstance(count, int)}:
                sample["usage"] = usage
        else:
            read = {key: body[key] for key in ("result", "answers") if key in body}
            sample = {"body": redactor.data(read)}
            said, clean = jsontext.dumps(read), jsontext.dumps(sample["body"])
        if self.call.rego:
            sample["rego"] = self.call.rego.sha256
        if said != clean and (echoes := _echoes(said, clean, self._asked(is_model))):
            sample["echoes"] = echoes
        return sample

    def _asked(self, is_model: bool) -> str:
        """The request as one text, which is the same wherever the key is."""
        request = jsontext.loads(self.request)
        if is_model:
            return "\n".join(message["content"] for message in request[-1]["messages"])
        return jsontext.dumps(request)

    def _damaged(self) -> InvalidInput:
        message = "this recording is damaged. Restore it from git, or delete it and record again."
        return InvalidInput([Problem(message, shown_path(Path(self.path)))])


@cache
def _folder(root: Path, connection: str) -> str:
    return str(root / FOLDER / re.sub(r"[^a-z0-9_-]+", "-", connection.lower())[:60])


def stored(root: Path) -> list[Path]:
    """Only files of ours."""
    return [path for path in sorted(root.glob(f"{FOLDER}/*/*")) if _FILE.fullmatch(path.name)]


def last_repeat(path: Path) -> int:
    """A damaged file is left for the replay that needs it to report."""
    try:
        return min(max(map(int, read_replies(str(path)))), MOST_REPEATS)
    except (ValueError, TypeError, KeyError):
        return 1


def _refusal_of_length(kept: dict[str, Any]) -> HttpReply:
    body = b'{"error": {"code": "context_length_exceeded", "message": "request too large"}}'
    return HttpReply(int(kept["status"]), body, "recorded", cut_at=kept["cut_at"] and int(kept["cut_at"]))


def _redacted_reply(reply: str, redactor: Redactor) -> tuple[str, str]:
    """The marks around the answer are kept, so that a replay finds the answer where the live run did."""
    thought, before, answer, after, _ = wrapping.read(reply)
    said, clean = _redacted(answer, redactor)
    return thought + before + said + after, redactor.text(thought) + before + clean + after


def _redacted(content: str, redactor: Redactor) -> tuple[str, str]:
    """The content, and the same without secrets. JSON stays JSON, or a replay would miss the schema."""
    if (value := as_value(content)) is content:
        return content, redactor.text(content)
    if (clean := redactor.data(value)) == value:
        return content, content
    if as_value(in_place := redactor.text(content)) == clean:  # A correction quotes it as it was spelled.
        return content, in_place
    return jsontext.dumps(value), jsontext.dumps(clean)


def _echoes(said: str, clean: str, asked: str) -> list[list[int] | None] | None:
    """For each redaction, where in the request the reply took that text from, if it did.

    A replay has the same request at hand, so it gives the very reply although the file holds no secret.
    """
    places = [
        [start, len(secret)] if (start := asked.find(secret)) >= 0 else None
        for secret in _hidden(said, clean)
    ]
    return places if any(places) and len(places) == clean.count(REDACTED) else None


def _hidden(said: str, clean: str) -> Iterator[str]:
    first, *others = clean.split(REDACTED)
    position = len(first)
    for number, part in enumerate(others, 1):
        end = said.rfind(part) if number == len(others) else said.find(part, position + 1)
        if end < position:
            return
        yield said[position:end]
        position = end + len(part)


def _restored(clean: str, echoes: list[list[int] | None], asked: str) -> str:
    first, *others = clean.split(REDACTED)
    secrets = (asked[place[0] : place[0] + place[1]] if place else REDACTED for place in echoes)
    return first + "".join(secret + part for secret, part in zip(secrets, others, strict=True))


def _in_lines(body: dict[str, Any]) -> dict[str, Any]:
    """A prompt is stored as its lines, for the reader's sake. Nothing reads it back."""
    if "messages" not in body:
        return body
    messages = [message | {"content": message["content"].splitlines()} for message in body["messages"]]
    return body | {"messages": messages}
