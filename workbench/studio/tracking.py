"""State that notes who read it, so that a value is made again only when one of its inputs has changed.

Every attribute of a `Tracked` object is such state. Assign a new value to change it: a change made inside a
list or a dict goes unseen.
"""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from workbench import bridge

F = TypeVar("F", bound=Callable[..., Any])

_making: ContextVar["_Derived | None"] = ContextVar("making", default=None)

listeners: set[Callable[[], object]] = set()
"""Each is called whenever any state changes."""


def _same(old: object, new: object) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, dict) and isinstance(new, dict) and list(old) != list(new):
        return False  # Equality overlooks their order, which a view may show.
    return old == new


class _State:
    changes: ClassVar[int] = 0
    """Of all state. A value that was checked since the last change needs no check."""

    def __init__(self, value: Any = None) -> None:
        self.value = value
        self.version = 0

    def update(self) -> None:
        """Bring `value` and `version` up to date."""

    def read(self) -> Any:
        self.update()
        if reader := _making.get():
            reader.inputs[self] = self.version
        return self.value

    def set(self, value: Any) -> None:
        if not _same(self.value, value):
            self.value = value
            self.version += 1
            _State.changes += 1
            for listener in listeners:
                listener()


class _Derived(_State):
    def __init__(self, make: Callable[[], Any], reads_disk: bool) -> None:
        super().__init__()
        self.inputs: dict[_State, int] = {}
        self.reads_disk = reads_disk
        self._make = make
        self._error: Exception | None = None
        self._checked = -1

    def update(self) -> None:
        if self._checked != _State.changes:
            if self._checked < 0 or self._is_outdated():
                self._remake()
            self._checked = _State.changes

    def _is_outdated(self) -> bool:
        for each, version in self.inputs.items():  # In the order read: a later one may exist only for now.
            each.update()
            if each.version != version:
                return True
        return False

    def _remake(self) -> None:
        self.inputs, value, error = {}, None, None
        token = _making.set(self)
        try:
            value = self._make()
        except Exception as raised:
            error = raised
        finally:
            _making.reset(token)
        if not (_same(self.value, value) and repr(self._error) == repr(error)):
            self.value, self._error = value, error
            self.version += 1

    def read(self) -> Any:
        value = super().read()
        if self._error:
            raise self._error.with_traceback(None)
        return value


class Tracked:
    """It is changed only on the loop, so it needs no lock."""

    if not TYPE_CHECKING:  # Or mypy would accept any misspelt attribute.

        def __getattr__(self, name):
            try:
                return self.__dict__["_states"][name].read()
            except KeyError:
                return object.__getattribute__(self, name)

        def __setattr__(self, name, value):
            refuse_in_view(f"set {name}")
            if not bridge.on_loop():
                raise RuntimeError(f"{name} was set on another thread. Return the value to the loop.")
            if hasattr(type(self), name):
                raise RuntimeError(f"{name} is an attribute of the class, so a change would go unseen.")
            _states(self).setdefault(name, _State(value)).set(value)


def _states(owner: object) -> dict[Hashable, _State]:
    states: dict[Hashable, _State] = owner.__dict__.setdefault("_states", {})
    return states


def derived(method: F, *, reads_disk: bool = False) -> F:
    """The method runs again only when something that it read has changed. Its arguments are hashable.

    If it then returns an equal value, whatever read it is left alone. An error is remembered like a value.
    """

    @wraps(method)
    def remembered(owner: object, *arguments: Hashable) -> Any:
        states, key = _states(owner), (method, arguments)
        if not (state := states.get(key)):
            state = states[key] = _Derived(partial(method, owner, *arguments), reads_disk)
        return state.read()

    return cast(F, remembered)


class Disk(Tracked):
    """Stands for every file of a project, since none of them says when it changes."""

    def __init__(self) -> None:
        self.looks = 0

    def look_again(self) -> None:
        self.looks += 1


def reading(method: F) -> F:
    """`derived`, for a method that reads files. It runs once for each look at its owner's `disk`."""

    @wraps(method)
    def read(owner: Any, *arguments: Hashable) -> Any:
        _ = owner.disk.looks
        return method(owner, *arguments)

    return cast(F, derived(read, reads_disk=True))


def refuse_in_view(deed: str, *, unless_reading: bool = False) -> None:
    if (making := _making.get()) and not (unless_reading and making.reads_disk):
        raise RuntimeError(f"A view must not {deed}.")
