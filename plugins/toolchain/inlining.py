"""Bounds the code growth of inlining every call, which is exponential in the call depth."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from gpubuild.ir.spirv import Op, assemble, decode_words, enums, instructions

MAX_TOTAL_GROWTH = 100_000  # instructions; up to this, every call is inlined
MAX_FUNCTION_GROWTH = 1_000  # instructions that each function may add in a larger module


def find_oversized_functions[Key](
    sizes: Mapping[Key, int], calls: Mapping[Key, Sequence[Key]]
) -> set[Key]:
    """Return the functions that must not be inlined if the module is to grow linearly.

    `sizes` has the instruction count of each function, and `calls` its callee at each call site.
    """
    call_counts = Counter(callee for callees in calls.values() for callee in callees)
    try:
        order = [f for f in TopologicalSorter(calls).static_order() if f in sizes]
    except CycleError:  # shaders may not recurse, and inliners stop at recursion
        return set()

    def measure(function_limit: float) -> tuple[set[Key], int]:
        inlined_sizes: dict[Key, int] = {}
        oversized, growth = set(), 0
        for function in order:
            size = sizes[function] + sum(inlined_sizes.get(f, 0) for f in calls.get(function, ()))
            added = size * max(call_counts[function] - 1, 0)
            if added > function_limit:
                oversized.add(function)
            else:
                inlined_sizes[function], growth = size, growth + added
        return oversized, growth

    _, total_growth = measure(float("inf"))
    return measure(MAX_FUNCTION_GROWTH)[0] if total_growth > MAX_TOTAL_GROWTH else set()


def mark_for_inlining(module: bytes) -> bytes:
    """Return the SPIR-V `module` with `DontInline` on exactly its oversized functions."""
    words, function = decode_words(module), 0
    starts: dict[int, int] = {}
    sizes = Counter[int]()
    calls: dict[int, list[int]] = {}
    for opcode, start, _ in instructions(words):
        if opcode == Op.Function:
            function = words[start + 2]
            starts[function], calls[function] = start, []
        elif opcode == Op.FunctionCall:
            calls[function].append(words[start + 3])
        sizes[function] += opcode != Op.Line
    oversized = find_oversized_functions(sizes, calls)
    for function, start in starts.items():
        words[start + 3] &= ~enums.FunctionControl.DontInline
        if function in oversized:
            words[start + 3] = enums.FunctionControl.DontInline
    return assemble(words)
