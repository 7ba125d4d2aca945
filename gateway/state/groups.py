"""Groups by key, of which none stays empty."""

from collections.abc import Hashable, Reversible
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Member = TypeVar("Member", bound=Hashable)


def discard(groups: dict[Key, dict[Any, Any]], key: Key, member: Hashable) -> None:
    if (group := groups.get(key)) is not None:
        group.pop(member, None)
        if not group:
            del groups[key]


class Index(Generic[Member]):
    """Most keys have one member, and a dict for each of those would take five times the memory."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, tuple[Member] | dict[Member, None]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._groups

    def __getitem__(self, key: Hashable) -> Reversible[Member]:
        """In the order in which they were added."""
        return self._groups.get(key, ())

    def add(self, key: Hashable, member: Member) -> None:
        if isinstance(group := self._groups.get(key), dict):
            group[member] = None
        else:
            self._groups[key] = dict.fromkeys((*group, member)) if group else (member,)

    def discard(self, key: Hashable, member: Member) -> None:
        if member in (group := self._groups.get(key, ())):
            if isinstance(group, dict) and len(group) > 1:
                del group[member]
            else:
                del self._groups[key]
