"""What lists of cases, results and calls have in common."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar, overload

from gateway.model.errors import UnknownName, suggest
from workbench.display import Shown

T = TypeVar("T")


class ShownList(Shown, Sequence[T]):
    """By position, or by name."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._items = tuple(items)

    def _all(self) -> tuple[T, ...]:
        return self._items

    def _is_named(self, item: T, name: str) -> bool:
        return getattr(item, "name", None) == name

    def _part(self, items: tuple[T, ...]) -> Sequence[T]:
        """What a slice gives."""
        return items

    @overload
    def __getitem__(self, key: int | str) -> T: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[T]: ...
    def __getitem__(self, key: int | str | slice) -> T | Sequence[T]:
        if isinstance(key, str):
            return self._by_name(key)
        return self._part(self._all()[key]) if isinstance(key, slice) else self._all()[key]

    def _by_name(self, name: str) -> T:
        for item in (items := self._all()):
            if self._is_named(item, name):
                return item
        names = (getattr(item, "name", "") for item in items[:1000])
        raise UnknownName(f"There is no case named '{name}'.{suggest(name, names)}")

    def __len__(self) -> int:
        return len(self._all())

    def __iter__(self) -> Iterator[T]:
        return iter(self._all())
