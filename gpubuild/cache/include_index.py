"""Cached values that depend on a set of included files, which is known only after compiling.

The key covers the request and the source. Its entry holds the newest value with its inputs, so
that a typical hit takes one read, and lists the previous input sets. The value for a previous set
is stored under a key that covers that set too.
"""

from collections.abc import Callable
from typing import Any, Protocol

from gpubuild.cache.local_store import compute_key

Inputs = dict[str, str | None]
type DigestLookup = Callable[[str], str | None]

_MAX_PREVIOUS_SETS = 15  # for each key


class Store(Protocol):
    def get[Value](self, key: bytes, type: type[Value]) -> Value | None: ...
    def put(self, key: bytes, value: object) -> None: ...


def are_inputs_current(inputs: Inputs, get_digest: DigestLookup) -> bool:
    return all(get_digest(name) == digest for name, digest in inputs.items())


class IncludeIndex[Value]:
    """In each method, `get_digest` returns the current digest of an input, or None if missing."""

    def __init__(self, store: Store, value_type: type[Value]) -> None:
        self._store = store
        self._entry_type: Any = tuple[Inputs, value_type, list[Inputs]]  # type: ignore[valid-type]

    def find(self, key: bytes, get_digest: DigestLookup) -> tuple[Inputs, Value] | None:
        """Return the inputs and the value of an entry for `key` whose inputs are all current."""
        if entry := self._read(key):
            inputs, value, previous_sets = entry
            if are_inputs_current(inputs, get_digest):
                return inputs, value
            for inputs in previous_sets:
                if are_inputs_current(inputs, get_digest) and (
                    entry := self._read(compute_key(key, inputs))
                ):
                    return entry[:2]
        return None

    def add(
        self,
        key: bytes,
        inputs: Inputs,
        value: Value,
        get_digest: DigestLookup,
        merge: Callable[[Value, Value], Value | None] = lambda stored, new: new,
    ) -> None:
        """Store `value`. `merge` combines it with one for equal inputs; None skips the write."""
        # A compiler that opens files itself may have read newer ones than were recorded.
        if not are_inputs_current(inputs, get_digest):
            return
        previous_sets: list[Inputs] = []
        if entry := self._read(key):
            stored_inputs, stored_value, previous_sets = entry
            if stored_inputs != inputs:
                self._store.put(compute_key(key, stored_inputs), (stored_inputs, stored_value, []))
                previous_sets = [stored_inputs, *(s for s in previous_sets if s != inputs)]
            elif (merged := merge(stored_value, value)) is None:
                return
            else:
                value = merged
        self._store.put(key, (inputs, value, previous_sets[:_MAX_PREVIOUS_SETS]))

    def _read(self, key: bytes) -> tuple[Inputs, Value, list[Inputs]] | None:
        return self._store.get(key, self._entry_type)
