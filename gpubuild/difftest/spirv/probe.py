"""The buffer through which an instrumented shader receives settings and reports what it did."""

import math
from enum import IntEnum, IntFlag
from functools import cached_property

from gpubuild.difftest.spirv.builder import Builder, add_void_function, wrap_entry_point
from gpubuild.difftest.spirv.module import Instruction, Module
from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import BuiltIn, Capability, Scope

MAX_INVOCATIONS = 8192
_FRAGMENT_EXITS = {Op.Kill, Op.TerminateInvocation, Op.DemoteToHelperInvocation}


class Word(IntEnum):
    """Indices into the probe buffer, which is an array of 32-bit words."""

    VIOLATIONS = 0
    ITERATION_LIMIT = 1
    IS_POISONED = 2
    POISON_INTEGER = 3
    POISON_FLOAT = 4
    IS_REVERSED = 5
    RECORD_COUNT = 6
    HAS_UNDEFINED_VALUE = 7
    VALUE_RANGES = 8  # a few bits for each profiled value
    COVERAGE = 32  # a bit for each coverage point
    BARRIER_HASHES = 4096  # one for each invocation
    RECORDS = BARRIER_HASHES + MAX_INVOCATIONS


class Violation(IntFlag):
    """What makes a whole run undefined."""

    ITERATION_LIMIT = 1
    OUT_OF_BOUNDS_WRITE = 2
    OUT_OF_BOUNDS_READ = 4
    DIVERGENT_BARRIER = 8

    def describe(self) -> str:
        return {
            Violation.ITERATION_LIMIT: "exceeds the limit on loop iterations",
            Violation.OUT_OF_BOUNDS_WRITE: "writes out of bounds",
            Violation.OUT_OF_BOUNDS_READ: "reads out of bounds",
            Violation.DIVERGENT_BARRIER: "has a barrier that only some invocations reach",
        }[next(iter(self))]


class Probe:
    """Instruments a copy of `module`. Pass it to the `add_*` functions, then call `finish`.

    Results accumulate in private variables, and reach the buffer when the invocation ends: an
    atomic at each site would multiply the driver's compile time.
    """

    def __init__(
        self, module: Module, binding_number: int, workgroup_size: tuple[int, ...]
    ) -> None:
        self.module, self.workgroup_size = module.copy(), workgroup_size
        self.prologue, self.epilogue = Builder(self.module), Builder(self.module)
        self.buffer = self.prologue.add_buffer(binding_number, self.prologue.uint_type, 4)
        self.variables = set[int]()  # the private variables that instrumentation added
        self._settings: dict[int, int] = {}
        self._bit_sets: dict[int, int] = {}

    def has_bits(self, word: int) -> bool:
        """Return True if any instrumentation so far sets bits of `word`."""
        return word in self._bit_sets

    def add_variable(self) -> int:
        self.variables.add(variable := self.prologue.add_private_uint())
        return variable

    def get_word_pointer(self, builder: Builder, index: int) -> int:
        return builder.get_element_pointer(self.buffer, builder.get_uint(0), index)

    def load_setting(self, builder: Builder, word: Word) -> int:
        if word not in self._settings:
            self._settings[word] = self.add_variable()
            pointer = self.get_word_pointer(self.prologue, builder.get_uint(word))
            self.prologue.store(self._settings[word], self.prologue.load(pointer))
        return builder.load(self._settings[word])

    def load_flag(self, builder: Builder, word: Word) -> int:
        return builder.compare(Op.INotEqual, self.load_setting(builder, word), builder.get_uint(0))

    def set_bits(self, builder: Builder, word: int, mask: int, condition: int = 0) -> None:
        """Set the bits `mask` of `word`, if the id `condition` is true or omitted."""
        bits = builder.get_uint(mask)
        if condition:
            bits = builder.compute(Op.Select, condition, bits, builder.get_uint(0))
        self.merge_bits(builder, word, bits)

    def merge_bits(self, builder: Builder, word: int, bits: int) -> None:
        """Set the bits of `word` that are set in the value with the id `bits`."""
        if word not in self._bit_sets:
            self._bit_sets[word] = self.add_variable()
        variable = self._bit_sets[word]
        builder.store(variable, builder.compute(Op.BitwiseOr, builder.load(variable), bits))

    def update_atomically(self, builder: Builder, opcode: int, word: int, value: int) -> int:
        has_memory_model = self.module.has_capability(Capability.VulkanMemoryModel)
        scope = builder.get_uint(Scope.QueueFamily if has_memory_model else Scope.Device)
        pointer = self.get_word_pointer(builder, builder.get_uint(word))
        return builder.compute(opcode, pointer, scope, builder.get_uint(0), value)

    @cached_property
    def invocation_index(self) -> int:
        """A private variable that numbers the invocations, workgroup by workgroup."""
        builder, variable = self.prologue, self.add_variable()
        group, counts = (
            builder.load_builtin(b, 3) for b in (BuiltIn.WorkgroupId, BuiltIn.NumWorkgroups)
        )
        index = builder.get_uint(0)
        for axis in range(3):
            position, count = (
                builder.emit(Op.CompositeExtract, builder.uint_type, v, axis)
                for v in (group, counts)
            )
            index = builder.multiply_add(index, count, position)
        size = builder.get_uint(math.prod(self.workgroup_size))
        local_index = builder.load_builtin(BuiltIn.LocalInvocationIndex)
        builder.store(variable, builder.multiply_add(index, size, local_index))
        return variable

    def finish(self) -> Module:
        module, flush_id = self.module, self.module.create_id()
        flush = add_void_function(module, flush_id)
        for word, variable in self._bit_sets.items():
            bits, undefined = flush.load(variable), self._bit_sets.get(Word.HAS_UNDEFINED_VALUE)
            if undefined and Word.VALUE_RANGES <= word < Word.COVERAGE:
                # Only an invocation whose results are defined can reveal a difference.
                is_defined = flush.compare(Op.IEqual, flush.load(undefined), flush.get_uint(0))
                bits = flush.compute(Op.Select, is_defined, bits, flush.get_uint(0))
            self.update_atomically(flush, Op.AtomicOr, word, bits)

        def create_call() -> Instruction:
            return Instruction(Op.FunctionCall, flush.void_type, module.create_id(), [flush_id])

        for block in module.blocks:
            for index, instruction in reversed(list(enumerate(block.body + block.tail))):
                if instruction.opcode in _FRAGMENT_EXITS:
                    block.body.insert(index, create_call())
        self.epilogue.instructions.append(create_call())
        wrap_entry_point(module, self.prologue, self.epilogue)
        return module
