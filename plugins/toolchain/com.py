"""Calls and implements COM-style C++ interfaces, as DXC and Slang define them."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

_RELEASE, _GET_BUFFER_POINTER, _GET_BUFFER_SIZE = 2, 3, 4  # vtable indices
_IGNORE_REFERENCE = CFUNCTYPE(c_uint, c_void_p)(lambda _: 1)


@cache
def _get_function(address: int, result_type: Any) -> Any:
    function = CFUNCTYPE(result_type)(address)
    function.argtypes = None  # type: ignore[assignment]  # convert each argument by its own type
    return function


def call_method(instance: c_void_p, index: int, *arguments: Any, result_type: Any = c_int) -> int:
    """Call entry `index` of the vtable of `instance`. Pass pointers as ctypes objects or bytes."""
    vtable = ctypes.cast(instance, POINTER(POINTER(c_void_p)))[0]
    result: int = _get_function(vtable[index], result_type)(instance, *arguments)
    return result


def release(instance: c_void_p) -> None:
    call_method(instance, _RELEASE)


def read_blob(blob: c_void_p) -> bytes:
    """Return the content of an `IDxcBlob` or `ISlangBlob`, and release it."""
    address = call_method(blob, _GET_BUFFER_POINTER, result_type=c_size_t)
    content = ctypes.string_at(address, call_method(blob, _GET_BUFFER_SIZE, result_type=c_size_t))
    release(blob)
    return content


class ComObject:
    """An interface implemented by ctypes callbacks. It must outlive every use of `pointer`.

    `methods` are the vtable entries after those of `IUnknown`. References are not counted.
    """

    def __init__(self, query_interface: Any, *methods: Any) -> None:
        self._callbacks = query_interface, _IGNORE_REFERENCE, _IGNORE_REFERENCE, *methods
        addresses = [ctypes.cast(callback, c_void_p) for callback in self._callbacks]
        self._vtable = (c_void_p * len(addresses))(*addresses)
        self._instance = c_void_p(ctypes.addressof(self._vtable))
        self.pointer = c_void_p(ctypes.addressof(self._instance))
