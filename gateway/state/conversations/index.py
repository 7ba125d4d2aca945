"""One caller's threads, and the ways of finding a completion among them."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from itertools import takewhile

from gateway.state.conversations.digests import SYSTEM_ROLES
from gateway.state.conversations.phrases import Phrases
from gateway.state.conversations.records import Answered, Completed, Forgotten, Refused
from gateway.state.conversations.threads import Completion, Held, Lineage, Thread
from gateway.state.groups import Index

CODE_FACTOR = 24
"""A conversation that can run code stays active this many times longer, since its code may sleep."""


class Threads:
    def __init__(self, active_seconds: int) -> None:
        self.active_seconds = active_seconds
        self.held: OrderedDict[str, Thread] = OrderedDict()
        self.forgotten: OrderedDict[str, Thread] = OrderedDict()
        """In both, the least recently used comes first."""
        self._running_code: dict[str, Thread] = {}
        self.size = self.count = 0
        """The bytes and the completions of those that are held."""
        self.at: dict[int, Completion] = {}
        self.phrases = Phrases()
        self.with_local_calls: dict[Completion, None] = {}
        """Oldest first."""
        self._found = Index[Completion]()

    def get(self, id: str) -> Thread | None:
        return self.held.get(id) or self.forgotten.get(id)

    def find(self, *key: str | None) -> list[Completion]:
        """Oldest first. `_keys` and `_call_keys` say what can be asked for."""
        return list(self._found[key])

    def waiting_for(self, tool: str, now: float) -> list[Completion]:
        """The active ones that wait for the result of a tool with a name like this."""
        oldest = (now - self.active_seconds * CODE_FACTOR) * 1e6
        latest_first = reversed(self._found["call", tool.rpartition("_")[2]])
        recent = takewhile(lambda each: each.position > oldest, latest_first)
        return [each for each in recent if self.is_active(each.thread, now)]

    def knows(self, *key: str | None) -> bool:
        return key in self._found

    def is_active(self, thread: Thread, now: float) -> bool:
        return now - thread.used < self.active_seconds * (CODE_FACTOR if thread.runs_code else 1)

    def running_code(self, now: float) -> Iterator[Thread]:
        """The active ones that can."""
        self._running_code = {
            id: each for id, each in self._running_code.items() if self.is_active(each, now)
        }
        return reversed(self._running_code.values())

    def active(self, now: float) -> Iterator[Thread]:
        for threads in (self.forgotten, self.held):
            recent = takewhile(
                lambda thread: now - thread.used < self.active_seconds, reversed(threads.values())
            )
            yield from (thread for thread in recent if not thread.runs_code)
        yield from self.running_code(now)

    def lineages(self, completion: Completion) -> Iterator[Lineage]:
        """One for each line of parents that it may have."""
        unfinished: list[tuple[Lineage, Completion]] = [((completion,), completion)]
        while unfinished:
            lineage, last = unfinished.pop()
            for position in (last.chat and last.outline.parents) or (None,):
                if position is None:
                    yield lineage
                elif parent := self.at.get(position):
                    unfinished.append(((*lineage, parent), parent))
                else:
                    yield (*lineage, None)

    def ancestors(self, completion: Completion) -> set[Thread]:
        """The threads of its parents, of theirs, and so on."""
        seen, unfinished = {completion}, [completion]
        while unfinished:
            parents = {self.at[at] for at in unfinished.pop().outline.parents if at in self.at} - seen
            seen |= parents
            unfinished += parents
        return {each.thread for each in seen - {completion}}

    def add(self, position: int, size: int, record: Completed) -> None:
        thread = self.get(record.conversation) or Thread(record.conversation)
        if self.forgotten.pop(thread.id, None):
            self.count += len(thread.completions)
        self.held[thread.id] = thread
        thread.is_named |= record.is_named
        thread.kin = tuple(dict.fromkeys(thread.kin + record.kin))
        self._count(thread, position, size)
        self.count += 1
        follows = self.at.get(record.follows or 0)
        completion = Completion(thread, position, record.outline, record.chat)
        if follows and follows.thread is thread:
            completion.follows, completion.options = follows, follows.options
        if chat := record.chat:
            completion.options = completion.options if chat.options is None else chat.options
            for held in map(Held.of, chat.new):
                if held.message.role in SYSTEM_ROLES:
                    thread.systems[held.message] = len(thread.messages)
                thread.messages.append(held)
            if any(span.stop > len(thread.messages) for span in chat.spans):
                completion.chat = None  # Someone removed a record by hand.
            self.phrases.add(completion)
        self._enter(completion)
        # A parent must not be pushed out before its child, which needs it.
        for used in (thread, *self.ancestors(completion)):
            used.used = max(used.used, record.outline.time)
            if used.id in self.held:
                self.held.move_to_end(used.id)
            if used.runs_code:
                self._running_code[used.id] = used

    def answer(self, position: int, size: int, record: Answered) -> None:
        if completion := self.at.get(record.position):
            completion.answered = record.time
            completion.thread.waiting.pop(completion, None)
            self._unlist(completion, _call_keys(completion))
            self._count(completion.thread, position, size)

    def refuse(self, position: int, size: int, record: Refused) -> None:
        if completion := self.at.get(record.position):
            completion.refused += (record.call,)
            self._count(completion.thread, position, size)

    def _count(self, thread: Thread, position: int, size: int) -> None:
        thread.positions.append(position)
        if thread.id in self.held:
            thread.size += size
            self.size += size

    def forget(self, position: int, record: Forgotten) -> None:
        if old := self.held.pop(record.conversation, None):
            self.size -= old.size
            self.count -= len(old.completions)
        if old := old or self.forgotten.pop(record.conversation, None):
            for completion in old.completions:
                self._leave(completion)
            # These lead back to it, so it would stay until a full collection, which a gateway seldom makes.
            old.completions, old.waiting, old.last_read = [], {}, None
        if not record.outlines:
            self._running_code.pop(record.conversation, None)
            return
        used = max(outline.time for outline in record.outlines)
        thread = Thread(
            record.conversation, record.is_named, record.runs_code, used=used, positions=[position]
        )
        self.forgotten[thread.id] = thread
        for number, outline in enumerate(record.outlines):
            self._enter(Completion(thread, position + number, outline, None))
        if thread.runs_code:
            self._running_code[thread.id] = thread

    def _enter(self, completion: Completion) -> None:
        thread, calls = completion.thread, completion.outline.calls
        self.at[completion.position] = completion
        thread.completions.append(completion)
        for key in _keys(completion) | _call_keys(completion):
            self._found.add(key, completion)
        if calls:
            thread.waiting[completion] = None
        if any(call.is_local for call in calls):
            thread.runs_code = True
            self.with_local_calls[completion] = None

    def _leave(self, completion: Completion) -> None:
        del self.at[completion.position]
        self.with_local_calls.pop(completion, None)
        self.phrases.remove(completion)
        self._unlist(completion, _keys(completion) | _call_keys(completion))

    def _unlist(self, completion: Completion, keys: set[Hashable]) -> None:
        for key in keys:
            self._found.discard(key, completion)


def _keys(completion: Completion) -> set[Hashable]:
    outline = completion.outline
    keys: set[Hashable] = {("reply", each) for each in outline.reply}
    keys |= {("reply to", outline.sent, each) for each in outline.reply}
    return keys | {("id", outline.completion_id)} if outline.completion_id else keys


def _call_keys(completion: Completion) -> set[Hashable]:
    """Listed only until the calls have their results, under each word of their names."""
    return {("call", word) for call in completion.outline.calls for word in call.name.split("_")}
