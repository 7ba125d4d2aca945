"""Finding where the parts of a text came from, if not from a user.

How much must be repeated depends on how likely a handover is:

- A piece that is being handed over now, to a running tool or in an unanswered reply: three words.
- Any other piece of an active conversation: a whole one of eight words, or twelve words of a longer one.

Words that a model only echoed from its own user prove nothing, unless it handed just those over.
"""

import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from typing import NamedTuple

from gateway.state.conversations.index import CODE_FACTOR, Threads
from gateway.state.conversations.pieces import Piece
from gateway.state.conversations.threads import Completion
from gateway.state.conversations.words import Text, spaced, words

HANDOVER_SECONDS = 60
"""A sub-agent that runs in the background may start after its parent's call has returned."""
_HEAD = 6
"""The words by which a task is known, if its harness has cut it short."""
_LONGEST_REMEMBERED = 4096
_TURN_LABEL = re.compile(r"\W{0,3}(?:assistant|ai|tool)\W{0,3}:", re.IGNORECASE)


class Origin(NamedTuple):
    place: range
    source: Completion
    is_certain: bool
    """Whether the text was handed over, and not just met again, as in a file or on the clipboard."""


class Origins:
    """For the messages of one request."""

    def __init__(self, threads: Threads, follows: Completion | None, started: float, position: int) -> None:
        """`follows` is the completion whose reply it repeats. Nothing after `position` can be its source."""
        self._threads, self._follows, self._started, self._position = threads, follows, started, position
        self._said = cache(_said)

    def of(self, text: Text) -> list[Origin]:
        return (
            [*self._in_arguments(text), *self._in_replies(text), *self._in_phrases(text)]
            if text.words
            else []
        )

    @cached_property
    def running(self) -> list[Completion]:
        """Those whose harness is running a tool of its own, or was a moment ago."""
        threads, follows = self._threads, self._follows
        family = threads.ancestors(follows) if follows else set()
        lineage = follows.outline.parents if follows else ()
        begun = min(filter(None, lineage), default=0)
        oldest = self._started - threads.active_seconds * CODE_FACTOR
        recent = takewhile(lambda each: each.position > oldest * 1e6, reversed(threads.with_local_calls))
        return [
            each
            for each in recent
            if self._may_be_source(each)
            and (
                each.answered is None
                or each.answered > self._started - (0 if follows else HANDOVER_SECONDS)
                # A parent may send its sub-agent a message at any time.
                or (each.thread in family and each.position > begun and each.outline.parents != lineage)
            )
        ]

    @cached_property
    def _fresh(self) -> list[Completion]:
        """Replies of a moment ago that nobody has answered, as a summary's is."""
        oldest = (self._started - HANDOVER_SECONDS) * 1e6
        recent = takewhile(lambda each: each.position > oldest, reversed(self._threads.at.values()))
        return [each for each in recent if each.answered is None and self._may_be_source(each)]

    @cached_property
    def _fresh_replies(self) -> dict[str, list[tuple[Completion, Piece]]]:
        """By their first word."""
        replies: dict[str, list[tuple[Completion, Piece]]] = {}
        for source in self._fresh:
            for piece in source.pieces():
                if piece.kind == "reply" and piece.is_telling:
                    replies.setdefault(piece.spaced.split(None, 1)[0], []).append((source, piece))
        return replies

    def _may_be_source(self, completion: Completion) -> bool:
        return completion is not self._follows and completion.position <= self._position

    def _is_echo(self, phrase: str, source: Completion) -> bool:
        return any(phrase in each for each in self._said(source, "user"))

    def _in_arguments(self, text: Text) -> Iterator[Origin]:
        for source in self.running:
            for piece in source.pieces():
                if piece.kind == "local argument":
                    yield from (Origin(place, source, True) for place in self._places(piece, source, text))

    def _places(self, piece: Piece, source: Completion, text: Text) -> Iterator[range]:
        if text.spaced == piece.spaced or (len(text.words) >= 3 and text.spaced in piece.spaced):
            yield range(len(text.words))
        elif piece.is_telling or (piece.length > 1 and piece.spaced in text.statements):
            yield from text.find(piece.spaced)
        head = (
            [spaced(piece.spaced.split(None, _HEAD)[:_HEAD])]
            if piece.length > _HEAD and piece.is_telling
            else []
        )
        for phrase in (*head, *piece.destinations):
            if (places := list(text.find(phrase))) and not self._is_echo(phrase, source):
                yield from places

    def _in_replies(self, text: Text) -> Iterator[Origin]:
        if not self._follows and any(map(_TURN_LABEL.match, text.lines)):
            for source in self._fresh:  # Its newest tool output may never have been sent to the model.
                if any(each in text.spaced for each in self._said(source, "user")):
                    yield Origin(range(len(text.words)), source, True)
        replies = self._fresh_replies
        for source, piece in (each for word in dict.fromkeys(text.words) for each in replies.get(word, ())):
            if places := list(text.find(piece.spaced)):
                # Part of the user's sentence, said alone, may mean its opposite.
                is_fragment = piece.spaced in text.statements and piece.spaced not in self._said(
                    source, "user"
                )
                if is_fragment or not self._is_echo(piece.spaced, source):
                    yield from (Origin(place, source, True) for place in places)

    def _in_phrases(self, text: Text) -> Iterator[Origin]:
        threads, readers = self._threads, dict[Completion, None]()
        for place, phrase, sources in threads.phrases.find(
            text.words, self._started - threads.active_seconds * CODE_FACTOR
        ):
            for source, is_output in sources:
                is_live = source.position <= self._position and threads.is_active(
                    source.thread, self._started
                )
                if is_live and not self._is_echo(f" {phrase} ", source):
                    yield Origin(place, source, not (is_output or source.answered or source.outline.calls))
                    readers |= {source: None} if is_output else {}
        for source in readers:
            yield from self._in_outputs(text, source)

    def _in_outputs(self, text: Text, source: Completion) -> Iterator[Origin]:
        """The text holds an end of some tool output that the source was sent."""
        if not self._follows and any(each in text.spaced for each in self._said(source, "user")):
            yield Origin(
                range(len(text.words)), source, True
            )  # With the user's words too, it is a transcript.
            return
        outputs = "|".join(self._said(source, "tool"))
        yield from (Origin(place, source, False) for place, line in text.each_line() if line in outputs)


def _said(completion: Completion, role: str) -> list[str]:
    shown = (message for held in completion.held() for _, message in held.shown)
    texts = (text for each, text in shown if each == role)
    said = (_remembered(text) if len(text) <= _LONGEST_REMEMBERED else spaced(words(text)) for text in texts)
    return [each for each in said if each.strip()]


@lru_cache(maxsize=2048)
def _remembered(text: str) -> str:
    """Many agents with one task ask about the same sources at each request."""
    return spaced(words(text))
