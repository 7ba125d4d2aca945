"""A value for each of very many cases, made again only where its inputs are other objects than before."""

from collections.abc import Callable
from itertools import compress, count
from operator import is_not
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Column(Generic[T]):
    """It only saves work: its values are always those that `make` would give."""

    def __init__(self, make: Callable[..., T]) -> None:
        self._make = make
        self._inputs: tuple[list[Any], ...] = ([],)
        self._values: list[T] = []

    def of(self, *inputs: list[Any]) -> list[T]:
        """The lists are equally long. `make` is given an item of each."""
        before = self._inputs
        values: list[Any] = self._values
        if len(inputs[0]) != len(values):  # Cases were added or removed, so the others have moved.
            places = {id(item): at for at, item in enumerate(before[0])}
            origins = [places.get(id(item)) for item in inputs[0]]
            values, *moved = (
                [None if at is None else old[at] for at in origins] for old in (values, *before)
            )
            before = tuple(moved)
        changed = {
            at
            for old, new in zip(before, inputs, strict=False)
            for at in compress(count(), map(is_not, old, new))
        }
        values = list(values)
        for at in changed:
            values[at] = self._make(*(each[at] for each in inputs))
        self._inputs, self._values = inputs, values
        return values
