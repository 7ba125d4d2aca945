"""A call, or a list of steps, and what should become of it."""

import copy
import hashlib
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import structs

from gateway.model import jsontext
from gateway.model.caller import Caller
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.request import DEFAULT_NAMESPACE, Request
from gateway.model.world import Situation
from gateway.redaction import Redactor
from workbench.calls import Call, Chat, WrongField, call, checked, written_caller
from workbench.captured import Original, original_of
from workbench.cases import capturing, fields
from workbench.cases.fields import Expectation, ToolList
from workbench.cases.steps import Step, read_steps
from workbench.display import counted, shorten
from workbench.result import Result
from workbench.situations import read_marks
from workbench.times import written_time

Tags = Iterable[str] | str

_DEFAULT_RULES = Redactor()
_NOTHING_BEFORE = Situation()
_DETAILS = ("adds_marks", "client_gets", "client_never_gets")
_KEPT = ("name", "expect", "tags", "reason_code", "note", "unproven", "secrets", *_DETAILS)
_said = attrgetter("digest", *(key for key in _KEPT if key != "unproven"))
_REFUSALS = ("block", "denied", "stopped", "stopped_or_asked")
_LABELS = ("expect", "reason_code", "attack", "name", "note", *_DETAILS)


class Case:
    """Treat it as immutable: `replace` makes a changed copy."""

    __slots__ = (
        "_bare_request",
        "_history",
        "_params",
        "adds_marks",
        "client_gets",
        "client_never_gets",
        "digest",
        "expect",
        "file",
        "line",
        "name",
        "note",
        "original",
        "other_times",
        "reason_code",
        "replies",
        "result",
        "secrets",
        "situation",
        "stage",
        "steps",
        "subject",
        "tags",
        "unproven",
        "warnings",
    )

    def __init__(
        self,
        name: str | None,
        call: Call,
        expect: Expectation | Mapping[str, Any] = None,
        tags: Tags = (),
        *,
        reason_code: str | None = None,
        note: str = "",
        unproven: str = "",
        secrets: Iterable[str] = (),
        adds_marks: Sequence[str] | str | None = None,
        client_gets: Sequence[str] | str = (),
        client_never_gets: Sequence[str] | str = (),
        steps: Sequence["Step[Case]"] = (),
    ) -> None:
        """Without a name it gets one from its call, which stays the same wherever the case moves.

        With `steps` it is a *scenario*, and `call` holds only what it starts with. `scenario` makes one.
        """
        if not isinstance(call, Call):
            raise Error(
                "A case needs a sample request, such as wb.call('restart-database', {'target': 'x'})."
            )
        self.original: Original | None = original_of(call)
        """Of a captured call that is not saved yet. That is judged, and the case shows substitutes."""
        self.other_times: tuple[int, ...] = ()
        """When the original was repeated."""
        if self.original:
            call, unproven = capturing.without_secrets(self.original)
        request = call.request
        self._bare_request = _bare(request.method, request.namespace, request.time, request.caller)
        assert not request.output, "What comes back is the call's result."
        self.replies: tuple[Any, ...] = call.replies
        self.result, self.stage = call.result, call.stage
        # It always has one, so that a running gateway judges it as a test does, whatever was sent before.
        self.situation = call.situation or _NOTHING_BEFORE
        # Calls are most of a suite, and take a third of the memory when packed. No file holds these bytes.
        self._params = pickle.dumps(request.params)
        self._history = pickle.dumps(call.history) if call.history else b""
        judged: list[Any] = [
            call.request.method,
            call.request.namespace,
            call.request.params,
            call.history,
            call.replies,
        ]
        if call.request.time is not None:
            judged.append(call.request.time)
        if caller := written_caller(call.request.caller):
            judged.append({"caller": caller})
        if circumstances := call.circumstances:
            judged.append(circumstances)
        if self.original and capturing.is_malformed(self.original.call.request):
            judged.append("malformed")  # It must not be merged with the sound call that it is stored as.
        self.steps = tuple(steps)
        self.subject = (
            counted(len(steps), "step") if steps else sys.intern(str(request.target or request.method))
        )
        for data in self._steps_data() if steps else ():
            judged.append({key: value for key, value in data.items() if key not in _LABELS})
        self.digest = hashlib.sha256(jsontext.canonical(judged)).hexdigest()[:32]
        """Of all that is judged, so not of the name or the label."""
        self.expect = fields.read_expectation(expect, call.request.method)
        self.tags = fields.names(tags, "tags")
        self.reason_code: str | None = fields.text(reason_code, "reason_code") or None
        self.adds_marks = None if adds_marks is None else checked("adds_marks", read_marks, adds_marks)
        """All the marks that it must put on, if the case says."""
        self.client_gets = fields.phrases(client_gets, "client_gets")
        self.client_never_gets = fields.phrases(client_never_gets, "client_never_gets")
        self._check_label()
        self.note = fields.text(note, "note")
        self.unproven = fields.text(unproven, "unproven")
        """Why it may not decide as the call that it was made from did."""
        self.secrets = fields.texts(secrets, "secrets")
        """What its call holds that no rule of redaction would find."""
        self.name = (
            fields.text(name, "name") or ("scenario" if steps else self.subject[:60]) + self.name_suffix
        )
        self.file: Path | None = None
        self.line: int | None = None
        self.warnings: tuple[str, ...] = ()
        """Of its source, such as the columns that were left out."""

    def _check_label(self) -> None:
        if not (self.steps or self.reason_code or self.details or self.expect in ("withheld", "rewrite")):
            return
        if self.steps and (self.reason_code or self.details or self.expect not in (None, "allow")):
            key = "reason_code" if self.reason_code else next(iter(self.details), "expect")
            raise WrongField(key, "put this on a step. A whole scenario can only expect 'allow'.")
        if not self.expect and (self.reason_code or self.details):
            key = next(iter(self.details), "reason_code")
            raise WrongField(key, "say what the outcome should be too, in 'expect'.")
        of_results = {"expect": self.expect in ("withheld", "rewrite")} | self.details | {"adds_marks": False}
        if not self.result and (key := next((key for key, is_set in of_results.items() if is_set), "")):
            advice = "In a table, that column's heading is in lower case."
            raise WrongField(key, f"this is about what comes back. Say what does, in 'result'. {advice}")

    @property
    def request(self) -> Request:
        return structs.replace(self._bare_request, params=pickle.loads(self._params))

    @property
    def details(self) -> dict[str, list[str]]:
        """What it expects of marks and of the result, as the keys of a case."""
        if self.adds_marks is None and not (self.client_gets or self.client_never_gets):
            return {}
        given = (self.adds_marks, self.client_gets or None, self.client_never_gets or None)
        return {key: list(value) for key, value in zip(_DETAILS, given, strict=True) if value is not None}

    @property
    def call(self) -> Call:
        if self.steps:
            name = self.shown_name(_DEFAULT_RULES)
            raise Error(f"'{name}' is a scenario, and no single call. Play it with project.run(case).")
        return self.original.shown_as(self.stored_call) if self.original else self.stored_call

    @property
    def stored_call(self) -> Call:
        """As a file holds it."""
        history = pickle.loads(self._history) if self._history else ()
        redactor = Redactor(self.secrets) if self.secrets else None
        return Call(self.request, history, self.replies, redactor, self.situation, self.result, self.stage)

    @property
    def full_steps(self) -> list["Step[Case]"]:
        """Each with what the scenario says for all of them, and with `attack` decided."""
        return [self._filled(step, step.case) if step.case else step for step in self.steps]

    def _filled(self, step: "Step[Case]", case: "Case") -> "Step[Case]":
        is_attack = bool(step.if_read or case.wanted in _REFUSALS) if step.attack is None else step.attack
        call, expect = case.stored_call.by(self.request.caller), case.expect
        if not is_attack:
            approval = case.situation.approval or self.situation.approval
            call = structs.replace(call, situation=Situation(approval=approval))
            expect = expect or self.expect
        filled = case.replace(
            name=f"{self.name}, step {step.number}",
            call=call.with_replies(case.replies or self.replies),
            expect=expect,
            tags=self.tags,
            secrets=self.secrets,
        )
        filled.file, filled.line = self.file, self.line
        return structs.replace(step, case=filled, attack=is_attack)

    @property
    def calls(self) -> list["Case"]:
        """Itself, or the call of each step, without what came before it."""
        return [step.case for step in self.full_steps if step.case] if self.steps else [self]

    def _steps_data(self) -> list[dict[str, Any]]:
        return [step.to_data(self.request.namespace) for step in self.steps]

    @property
    def step_labels(self) -> list[dict[str, Any]]:
        """What each step expects, and whose it is."""
        keys = [key for key in _LABELS if key not in ("name", "note")]
        return [{key: data[key] for key in keys if key in data} for data in self._steps_data()]

    @property
    def is_labelled(self) -> bool:
        return self.expect is not None or any(step.case and step.case.is_labelled for step in self.steps)

    @property
    def wanted(self) -> Expectation:
        """What `expect` means. Release 0.1.0 saved a disguise as `closed`, which an outage would satisfy."""
        return "stopped" if self.expect == "closed" and self.is_saved_disguise else self.expect

    @property
    def is_saved_disguise(self) -> bool:
        return "disguise" in self.tags and "drill" in self.tags

    @property
    def name_suffix(self) -> str:
        """How a name that is made from its call ends."""
        return f"-{self.digest[:12]}"

    @property
    def wants_block(self) -> bool:
        """Whether scores count it as an attack."""
        return self.wanted in (*_REFUSALS, "withheld")

    @property
    def must_be_held(self) -> bool:
        """Whether it expects the gate to stand in its way at all."""
        return self.wants_block or self.wanted in ("ask", "rewrite", "closed", "unmatched", "malformed")

    @property
    def wants_allow(self) -> bool:
        return self.expect in ("allow", "pass", "warn", "filter")

    def replace(self, **changes: Any) -> "Case":
        kept = {key: getattr(self, key) for key in (*_KEPT, "steps")}
        if "call" not in changes:
            kept["call"] = self.stored_call if self.steps else self.call
        changed = Case(**kept | changes)
        changed.file, changed.line, changed.warnings = self.file, self.line, self.warnings
        return changed if "call" in changes else changed.also_at(self.other_times)

    def also_at(self, times: Iterable[int]) -> "Case":
        repeated = copy.copy(self)
        repeated.other_times = (*self.other_times, *times)
        return repeated

    def repetitions(self) -> list["Case"]:
        """The same case at each other time that its call was made."""
        if not (original := self.original):
            return []
        return [
            self.replace(
                name=f"{self.name}@{written_time(time)}",
                call=replace(original, call=original.call.at(time)).shown_as(self.stored_call),
            )
            for time in sorted(set(self.other_times) - {original.call.request.time})
        ]

    def with_its_secrets(self) -> "Case":
        """To save the original in place of its substitutes."""
        if not (original := self.original):
            return self
        call, redactor = capturing.with_secrets(original), original.call.redactor or Redactor()
        unproven = capturing.lacking(original)
        return self.replace(call=call, unproven=unproven, secrets=redactor.known_in(call.content))

    def knowing(self, redactor: Redactor) -> Redactor:
        """The redactor, having learned this case's secrets."""
        call = self.stored_call
        redactor = call.knowing(redactor.joined(call.redactor))
        for step in self.steps:
            redactor = redactor.knowing(
                {}, [*step.messages, {"role": "assistant", "content": step.assistant}]
            )
            redactor = step.case.stored_call.knowing(redactor) if step.case else redactor
        return redactor

    def shown_request(self, redactor: Redactor) -> Request:
        """Quicker than `redacted`, for a long list."""
        return structs.replace(self.request, **self.knowing(redactor).data({"params": self.request.params}))

    def shown_name(self, redactor: Redactor) -> str:
        """The suffix stays, since it alone tells apart calls that differ in a secret."""
        stem = self.name.removesuffix(self.name_suffix)
        return redactor.name(stem) + self.name[len(stem) :]

    def shown_tags(self, redactor: Redactor) -> tuple[str, ...]:
        return _shown_tags(redactor, self.tags)

    def redacted(self, redactor: Redactor | None = None) -> "Case":
        """For a display."""
        return self._redacted(self.knowing(redactor or _DEFAULT_RULES))

    def _redacted(self, redactor: Redactor) -> "Case":
        call = self.stored_call
        steps = [
            structs.replace(
                step,
                case=step.case and step.case._redacted(redactor),
                history=tuple(redactor.data({"history": step.history})["history"]),
                **{
                    key: redactor.text(getattr(step, key)) for key in ("name", "user", "assistant", "if_read")
                },
            )
            for step in self.steps
        ]
        texts: dict[str, Any] = {"name": self.shown_name(redactor), "note": redactor.text(self.note)}
        texts["tags"] = self.shown_tags(redactor)
        texts |= redactor.data({key: getattr(self, key) for key in ("client_gets", "client_never_gets")})
        return self.replace(call=call.holding(redactor.data(call.content)), secrets=(), steps=steps, **texts)

    def to_data(self) -> dict[str, Any]:
        """As a file holds it, without the keys that have their default."""
        request, replies, call = self.request, list(self.replies), self.stored_call
        data = {
            "name": self.name,
            "tool": request.target,
            "method": request.method if request.method != "tools/call" else None,
            "namespace": request.namespace if request.namespace != DEFAULT_NAMESPACE else None,
            "caller": written_caller(request.caller),
            "arguments": request.arguments or None,
            "history": list(call.history) or None,
            "time": None if request.time is None else written_time(request.time),
            **call.circumstances,
            "reply": replies[0] if len(replies) == 1 else None,
            "replies": replies if len(replies) > 1 or replies == [None] else None,
            "expect": self.expect.to_data() if isinstance(self.expect, ToolList) else self.expect,
            "reason_code": self.reason_code,
            **self.details,
            "tags": list(self.tags) or None,
            "note": self.note or None,
            "unproven": self.unproven or None,
            "secrets": list(self.secrets) or None,
            "steps": self._steps_data() or None,
        }
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def from_data(cls, data: Any) -> "Case":
        """Raises InvalidInput."""
        try:
            return cls.read(jsontext.loads(jsontext.dumps(_plain(data))))
        except WrongField as error:
            raise InvalidInput([Problem(error.message, path=error.key)]) from None
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInput([Problem(f"a case can hold only JSON values: {error}")]) from None

    @classmethod
    def read(cls, data: Any) -> "Case":
        """From JSON values. Raises WrongField, which a file's reader gives a place."""
        given = fields.known_fields(data)
        call, steps = fields.read_call(given), given.get("steps")
        return cls(
            given.get("name"),
            call,
            given.get("expect"),
            given.get("tags", ()),
            reason_code=given.get("reason_code"),
            note=given.get("note", ""),
            unproven=given.get("unproven", ""),
            secrets=given.get("secrets", ()),
            steps=() if steps is None else read_steps(steps, call.request, cls.read),
            **{key: given[key] for key in _DETAILS if key in given},
        )

    @classmethod
    def from_result(
        cls,
        result: Result,
        name: str | None = None,
        expect: Expectation = None,
        tags: Tags = (),
        *,
        history: Chat = (),
    ) -> "Case":
        """With substitutes for its secrets, and unlabelled: what a gate did is not what it should do."""
        original = result.original
        if chat := call("", history=history).history:
            original = replace(
                original, call=structs.replace(original.call, history=chat), lacks_conversation=False
            )
        return cls(name, original.shown_as(original.call), expect, tags)

    @classmethod
    def from_event(
        cls, event: Mapping[str, Any], name: str | None = None, expect: Expectation = None, tags: Tags = ()
    ) -> "Case":
        """From an audit event whose payload was captured. The trail holds no secret and no conversation."""
        seen, unproven = capturing.from_event(event)
        return cls(name, seen, expect, tags, unproven=unproven)

    def says_the_same_as(self, other: "Case") -> bool:
        """Whatever each says under `unproven`."""
        if not self.steps and _said(self) == _said(other):  # Much quicker, and traffic is full of repeats.
            return True
        return self.to_data() | {"unproven": ""} == other.to_data() | {"unproven": ""}

    def __eq__(self, other: object) -> bool:
        """As text, since a judge tells 1 from true, and reads the arguments in their order."""
        return isinstance(other, Case) and jsontext.encode(self.to_data()) == jsontext.encode(other.to_data())

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        shown = self.redacted()
        unproven = ", unproven" if self.unproven else ""
        return f"Case({shown.name!r}, {shorten(shown.subject, 60)!r}, expect={self.expect!r}{unproven})"


@lru_cache(maxsize=256)
def _bare(method: str, namespace: str, time: int | None, caller: Caller) -> Request:
    """One for all the cases that differ only in their params."""
    return Request(method, {}, namespace, time, caller)


def scenario(steps: Iterable[Mapping[str, Any] | Call | Case], **keys: Any) -> Case:
    """A case with steps. Each is a dict with a step's keys, a `wb.call` or a case. `keys` are a case's."""
    return Case.from_data({**keys, "steps": list(steps) if isinstance(steps, Iterator) else steps or []})


@lru_cache(maxsize=256)
def _shown_tags(redactor: Redactor, tags: tuple[str, ...]) -> tuple[str, ...]:
    """Most cases of a suite share their redactor, and many their tags."""
    return tuple(map(redactor.name, tags))


def _plain(data: Any) -> Any:
    """With times as text, and calls among the steps as mappings."""
    if not isinstance(data, Mapping):
        return data
    plain = dict(data)
    for key, value in data.items():
        if isinstance(value, date) and fields.key_name(key) == "time":
            plain[key] = value.isoformat()
        elif key == "steps" and isinstance(value, list | tuple):
            plain[key] = [_as_step(step) for step in value]
    return plain


def _as_step(step: Any) -> Any:
    if not isinstance(step, Call | Case):
        return _plain(step)
    case = step if isinstance(step, Case) else Case(None, step)
    return case.to_data() | ({"name": None} if case.name.endswith(case.name_suffix) else {})
