"""Which conversation a request to a model belongs to, and the record that is kept of it."""

import secrets
import time
from bisect import bisect_right
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cache, cached_property, partial

from msgspec import structs

from gateway.model import jsontext
from gateway.model.conversation import Interaction, Said, said_in
from gateway.model.jsonvalue import items
from gateway.state.conversations import digests
from gateway.state.conversations.authorship import Authorship
from gateway.state.conversations.chat_draft import ChatDraft
from gateway.state.conversations.digests import SYSTEM_ROLES, digest
from gateway.state.conversations.index import Threads
from gateway.state.conversations.origins import Origins
from gateway.state.conversations.records import Answered, Completed, Outline
from gateway.state.conversations.threads import Completion, Thread
from gateway.state.conversations.words import spaced, words

_MOST_COMPARED = 200
"""Of the completions with one reply, how many are compared with a request that has been edited."""


def new_id(caller: str) -> str:
    random = secrets.token_hex(8)
    return f"wk-{random}{digest(caller, random)[:6]}"


def is_ours(id: str, caller: str) -> bool:
    """Whether a gateway made this id for this caller, so that with no record it is known to be lost."""
    return len(id) == 25 and id == f"wk-{id[3:19]}{digest(caller, id[3:19])[:6]}"


@dataclass
class Arrival:
    """A request to a model, before its reply."""

    messages: Sequence[object]
    id: str | None = None
    """The conversation that the request names, if it names one."""
    is_named: bool = False
    """The id came in the header that a harness also sends with its calls."""
    is_session: bool = False
    """The id is the harness's own for one run, which its sub-agents and side requests share."""
    is_from_prompt: bool = False
    """The id is a word of the system prompt."""
    references: Sequence[str] = ()
    """The ids of earlier replies' items, which it names in place of repeating them."""
    previous: str | None = None
    """The id of the reply that it goes on from."""
    continues: bool | None = False
    """Whether the model server holds earlier turns, which it does not repeat. None: if there are any."""
    secrets: Sequence[str] = ()
    started: float = 0.0
    position: int = 0
    """Of the journal, when it came."""
    repeats: Sequence[int] = ()
    """The position of the completion whose reply it goes on from; or several, if it cannot be told which."""
    hints: Sequence[int] = ()
    """Of those whose reply it may go on from, where that reply is too common to tell."""
    conversation: str = ""

    @cached_property
    def sent(self) -> list[Said]:
        return said_in(self.messages)

    @cached_property
    def digests(self) -> list[str]:
        return digests.running_digests(self.sent)

    @cached_property
    def system(self) -> str:
        return digest(*(text for _, (role, text) in self.sent if role in SYSTEM_ROLES))

    def begin(self, threads: Threads, position: int, caller: str) -> Answered | None:
        """As it comes: a model may take minutes, and the calls that it reports on must stop matching now."""
        self.started, self.position = time.time(), position
        if self.id and self.is_from_prompt and _is_being_passed_on(threads, self.id, self.started, position):
            self.id = None
        repeated = self._repeated(threads)
        thread = threads.get(self.id) if self.id else None
        if self.continues is None:
            self.continues = bool(thread)
        if self.continues and thread and not (repeated or self.previous):
            repeated = thread.completions[-1:]
        self.repeats = [each.position for each in repeated]
        self.conversation = self.id or (repeated[0].thread.id if len(repeated) == 1 else new_id(caller))
        if len(repeated) == 1 and repeated[0].answered is None and repeated[0].thread.id == self.conversation:
            return Answered(repeated[0].position, self.started)
        return None

    def _repeated(self, threads: Threads) -> list[Completion]:
        own = threads.get(self.id) if self.id else None
        if self.previous:
            return _nearest(threads.find("id", self.previous), own)[-1:]
        if self.references:
            return _nearest(threads.find("reply", digests.item_digest(self.references[-1])), own)[-1:]
        hints: list[Completion] = []
        # A long chat may hold one reply many times, so neither is worked out again for each.
        starts, known_until = cache(partial(self._starts, threads, own)), cache(self._known_until)
        for at in reversed(range(len(self.sent))):
            for key in digests.reply_digests(self.sent[at]):
                if not threads.knows("reply", key):
                    continue
                if count := bisect_right(starts(key), at):  # A reply may be several messages.
                    return [self._twin(threads, key, own, starts(key)[count - 1])]
                if (own or digests.is_telling(key) or not hints) and (
                    found := self._edited(threads, key, own, at, known_until)
                ):
                    if own or digests.is_telling(key):
                        return found
                    hints = found
        self.hints = [each.position for each in hints if threads.is_active(each.thread, self.started)]
        return []

    def _starts(self, threads: Threads, own: Thread | None, key: str) -> list[int]:
        """How many of the messages were sent, each time that they got this very reply."""
        return [
            at for at, sent in enumerate(self.digests) if _within(threads.find("reply to", sent, key), own)
        ]

    def _twin(self, threads: Threads, key: str, own: Thread | None, start: int) -> Completion:
        """One that gave this reply to these very messages. Of several, any that is not yet taken will do."""
        twins = _within(threads.find("reply to", self.digests[start], key), own)
        return max(reversed(twins), key=lambda each: (each.outline.system == self.system, not each.answered))

    def _known_until(self, completion: Completion) -> int:
        """Where the first message of the user's stands that its chat lacks."""
        known = {held.message for held in completion.held()}
        lacked = (at for at, (_, each) in enumerate(self.sent) if each.role == "user" and each not in known)
        return next(lacked, len(self.sent))

    def _edited(
        self,
        threads: Threads,
        key: str,
        own: Thread | None,
        at: int,
        known_until: Callable[[Completion], int],
    ) -> list[Completion]:
        """Of those that gave this reply, the ones whose chat the harness may have trimmed to this request."""
        givers = _within(threads.find("reply", key), own)[-_MOST_COMPARED:]
        if not (givers := [each for each in givers if own or not each.chat or known_until(each) >= at]):
            return []
        before = {message for _, message in self.sent[:at] if message.role not in SYSTEM_ROLES}
        shared = {each: len(before & {held.message for held in each.held()}) for each in givers}
        most = max(shared.values(), default=0)
        best = [each for each, count in shared.items() if count == most]
        return list({each.thread: each for each in best}.values())

    def record(self, threads: Threads, interaction: Interaction, served: Set[str]) -> Completed | None:
        """`served` has the plain names of the gateway's tools. None if there is nothing to keep."""
        id, continues = self.conversation, bool(self.continues)
        thread = threads.get(id)
        answered = threads.at.get(self.repeats[0]) if len(self.repeats) == 1 else None
        # Where the completion was pushed out meanwhile, the thread's last outline says so.
        is_loose = not answered and (self.repeats or not self.previous) and len(self.repeats) < 2
        base = thread.completions[-1] if thread and is_loose else answered
        if continues and interaction.status_code >= 400:
            return None  # The model server has not added it to what it holds.

        reply = said_in(interaction.answered())
        outline = Outline(
            time=time.time(),
            sent="" if continues else self.digests[-1],
            system=self.system,
            reply=(
                *(key for said in reply for key in digests.reply_digests(said)),
                *map(digests.item_digest, items(interaction.response_body, "items")),
            ),
            completion_id=interaction.completion_id,
            calls=tuple(call for turn, _ in reply for call in digests.asked_calls(turn, served)),
            is_plain=not continues,
        )
        record = Completed(id, outline, None, base.position if base else None, is_named=self.is_named)
        if base and base.thread is not thread:
            record.kin = (base.thread.id, *base.thread.kin)
        if base and not base.chat:
            if continues or not self._restores(base, threads):
                outline.sent, outline.is_plain = base.outline.sent, base.outline.is_plain and not continues
                return record
            base = None
        elif not base and (continues or self.references):
            outline.is_plain = False
            return record

        authorship = Authorship(threads, answered, self.started, self.position)
        outline.parents = base.outline.parents if base else ()
        if len(self.repeats) > 1:
            outline.parents = tuple(self.repeats)
        elif not answered:
            parents = authorship.parents(
                self.sent,
                thread,
                self.system,
                self.is_session,
                [threads.at[at] for at in self.hints if at in threads.at],
            )
            if any(parent and parent.thread is thread for parent in parents):
                base, record.follows, outline.parents = None, None, ()  # It is read after its parent's chat.
            outline.parents = outline.parents or tuple(
                parent.position if parent else None for parent in parents
            )

        draft = ChatDraft(thread, base, authorship)
        interaction = structs.replace(interaction, conversation_id=id)
        record.chat = draft.build(
            self.sent,
            reply,
            interaction,
            continues,
            is_retry=bool(base and base.outline.sent == outline.sent),
        )
        outline.content = draft.digest()
        outline.is_plain &= draft.is_plain and not outline.parents
        if self.secrets:
            content = jsontext.encode([record.chat.new, record.chat.options])
            record.secrets = tuple(secret for secret in self.secrets if secret.encode() in content)
        return record

    def _restores(self, gone: Completion, threads: Threads) -> bool:
        """Whether it brings all that was lost, or begins afresh under an id that has long been idle."""
        if gone.outline.is_plain and gone.outline.sent in ("", *self.digests):
            return True
        is_opening = all(message.role != "assistant" for _, message in self.sent)
        return is_opening and not threads.is_active(gone.thread, self.started)


def _is_being_passed_on(threads: Threads, id: str, started: float, position: int) -> bool:
    """Whether a model has just given the id to a tool, which may have put it in this system prompt."""
    wanted = spaced(words(id))
    running = (each for each in Origins(threads, None, started, position).running if each.thread.id != id)
    return any(
        wanted in piece.spaced
        for each in running
        for piece in each.pieces()
        if piece.kind == "local argument"
    )


def _within(found: list[Completion], thread: Thread | None) -> list[Completion]:
    return [each for each in found if each.thread is thread] if thread else found


def _nearest(found: list[Completion], thread: Thread | None) -> list[Completion]:
    return _within(found, thread) or found
