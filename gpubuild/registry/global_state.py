"""Detects that a plugin changed its own global variables, so that no other shader sees them."""

import itertools
from collections import deque
from collections.abc import Iterable
from types import FunctionType, ModuleType

_MAX_ELEMENTS = 1000  # of one container; a larger one is compared by length


class StateSnapshot:
    """The objects that `modules` reach through containers, and through their own definitions."""

    def __init__(self, modules: Iterable[ModuleType]) -> None:
        self._objects: list[object] = list(modules)  # it also keeps their ids from being reused
        self._module_names = {getattr(module, "__name__", "") for module in self._objects}
        self._summary: list[object] = []
        visited = set[int]()
        for value in self._objects:
            self._summary.append(id(value))
            if id(value) not in visited:
                visited.add(id(value))
                self._objects += self._get_children(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StateSnapshot) and self._summary == other._summary

    def _get_children(self, value: object) -> Iterable[object]:
        if isinstance(value, dict | list | set | tuple | deque):
            self._summary.append(len(value))
            if len(value) > _MAX_ELEMENTS:
                return ()
            return itertools.chain(value, value.values()) if isinstance(value, dict) else value
        if isinstance(value, itertools.count):
            self._summary.append(repr(value))
        owner = value if isinstance(value, type | FunctionType) else type(value)
        name = value.__name__ if isinstance(value, ModuleType) else owner.__module__
        if name not in self._module_names:
            return ()
        # Python fills some special attributes on first use, such as `__annotations_cache__`.
        children = [v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("__")]
        if isinstance(value, FunctionType):
            children += value.__defaults__, value.__kwdefaults__
        return children
