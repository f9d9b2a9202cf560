"""Detects data races from a log of a compute shader's memory accesses.

Two accesses race if different invocations make them, at least one is a write, at least one is not
atomic, and no workgroup barrier separates them. That holds whatever order the driver chose.
"""

from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np

from gpubuild.difftest.devices.workload import Data
from gpubuild.difftest.spirv.builder import Builder, edit_instructions
from gpubuild.difftest.spirv.guards import ATOMICS, BUFFER_CLASSES, is_workgroup_barrier
from gpubuild.difftest.spirv.module import Instruction, Module
from gpubuild.difftest.spirv.probe import Probe, Word
from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import Decoration, StorageClass

MAX_RECORDS = 1 << 17
RECORD_WORDS = 3  # the site; the offset in scalars; the epoch and the invocation
_MAX_ACCESS_SCALARS = 64
_RUNTIME_ARRAY_SCALARS = 1 << 20


class _Access(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


class HazardKind(Enum):
    READ_WRITE = "a read races with a write"
    WRITE_WRITE = "two writes race"


class Hazard(NamedTuple):
    variable: str
    kind: HazardKind


class AccessLog:
    """Instruments each access to workgroup memory, and to a buffer that the shader writes."""

    def __init__(self, probe: Probe, subgroup_size: int) -> None:
        module = self._module = probe.module
        self._probe, self._group_size = probe, int(np.prod(probe.workgroup_size))
        barriers = module.find({Op.ControlBarrier})
        has_subgroup_barrier = not all(is_workgroup_barrier(module, b) for b in barriers)
        self._lockstep_size = subgroup_size if has_subgroup_barrier else 1
        written = {
            module.resolve_pointer(i.operands[0])[0] for i in module.find({Op.Store, *ATOMICS})
        }
        self._variables = module.get_variables(StorageClass.Workgroup)
        self._variables += [v for v in module.get_variables(*BUFFER_CLASSES) if v in written]
        sites: list[tuple[int, _Access, int]] = []  # the variable's index, the kind and the size
        epoch = probe.add_variable()
        opcodes = {Op.ControlBarrier, Op.Load, Op.Store, *ATOMICS}
        for instruction, builder, _ in edit_instructions(module, opcodes):
            if is_workgroup_barrier(module, instruction):
                increment = builder.get_uint(1 << 16)
                builder.store(epoch, builder.compute(Op.IAdd, builder.load(epoch), increment))
            variable, indices = module.resolve_pointer(instruction.operands[0])
            if variable in self._variables:
                time = builder.compute(
                    Op.IAdd, builder.load(epoch), builder.load(probe.invocation_index)
                )
                offset = self._emit_offset(builder, variable, indices)
                self._emit_record(builder, builder.get_uint(len(sites)), offset, time)
                kinds = {Op.Load: _Access.READ, Op.Store: _Access.WRITE}
                access = kinds.get(instruction.opcode, _Access.ATOMIC)
                size = self._count_scalars(module.get_pointee(instruction.operands[0]))
                sites.append((self._variables.index(variable), access, size))
        self._sites = np.array(sites, np.int64).reshape(-1, 3)
        self.site_count = len(sites)

    @property
    def variable_names(self) -> set[str]:
        return {_describe_variable(self._module, variable) for variable in self._variables}

    def _count_scalars(self, type: Instruction) -> int:
        """Return a constant upper bound for the number of scalars in `type`."""
        module = self._module
        if type.opcode in (Op.TypeArray, Op.TypeRuntimeArray):
            length = module.find_constant(type.operands[-1]) if type.operands[1:] else None
            element_size = self._count_scalars(module.definitions[type.operands[0]])
            return min((length or 1024) * element_size, _RUNTIME_ARRAY_SCALARS)
        members = module.get_member_types(type)
        return sum(self._count_scalars(module.definitions[member]) for member in members) or 1

    def _emit_offset(self, builder: Builder, variable: Instruction, indices: list[int]) -> int:
        module, offset = self._module, builder.get_uint(0)
        type = module.get_pointee(variable.result)
        for index in indices:
            element = module.get_element_type(type, index)
            if type.opcode == Op.TypeStruct:
                members = type.operands[: module.find_constant(index)]
                size = sum(self._count_scalars(module.definitions[member]) for member in members)
                offset = builder.compute(Op.IAdd, offset, builder.get_uint(size))
            else:
                stride = builder.get_uint(self._count_scalars(element))
                offset = builder.multiply_add(builder.convert_to_uint(index), stride, offset)
            type = element
        return offset

    def _emit_record(self, builder: Builder, *values: int) -> None:
        probe, get_uint = self._probe, builder.get_uint
        index = probe.update_atomically(builder, Op.AtomicIAdd, Word.RECORD_COUNT, get_uint(1))
        fits = builder.compare(Op.ULessThan, index, get_uint(MAX_RECORDS))
        index = builder.compute(Op.Select, fits, index, get_uint(MAX_RECORDS))
        for word, value in enumerate(values, Word.RECORDS):
            position = builder.multiply_add(index, get_uint(RECORD_WORDS), get_uint(word))
            builder.store(probe.get_word_pointer(builder, position), value)

    def find_hazards(self, words: Data) -> set[Hazard]:
        """Analyze the probe buffer `words`. If the log overflowed, only its start is analyzed."""
        count = min(int(words[Word.RECORD_COUNT]), MAX_RECORDS)
        records = words[Word.RECORDS :][: count * RECORD_WORDS].reshape(-1, RECORD_WORDS)
        sites = self._sites[records[:, 0]]
        hazards = set()
        for index, variable in enumerate(self._variables):
            is_selected = sites[:, 0] == index
            sizes = np.minimum(sites[is_selected, 2], _MAX_ACCESS_SCALARS)
            _, offset, time = np.repeat(records[is_selected], sizes, axis=0).astype(np.int64).T
            offset = offset + np.arange(len(offset)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            access = np.repeat(sites[is_selected, 1], sizes)
            group, local_index = np.divmod(time & 0xFFFF, self._group_size)
            cell = offset << 13 | group
            kinds = _find_races(cell << 16 | time >> 16, local_index // self._lockstep_size, access)
            if variable.operands[0] != StorageClass.Workgroup:
                kinds |= _find_races(offset, group, access)
            hazards |= {Hazard(_describe_variable(self._module, variable), kind) for kind in kinds}
        return hazards


def _describe_variable(module: Module, variable: Instruction) -> str:
    if variable.operands[0] == StorageClass.Workgroup:
        name = module.names.get(variable.result)
        return f"the workgroup variable '{name}'" if name else "workgroup memory"
    set_number, binding_number = (
        module.find_decoration(variable.result, decoration)
        for decoration in (Decoration.DescriptorSet, Decoration.Binding)
    )
    return f"the buffer at set {set_number}, binding {binding_number}"


def _find_races(keys: Data, agents: Data, accesses: Data) -> set[HazardKind]:
    """Return the kinds of race among the accesses that have equal `keys` and unequal `agents`."""
    if not len(keys):
        return set()
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    agents = agents[order]
    is_shared = np.minimum.reduceat(agents, starts) != np.maximum.reduceat(agents, starts)
    masks = np.bitwise_or.reduceat(1 << accesses[order], starts)[is_shared]
    has_read, has_write, has_atomic = (masks >> access & 1 == 1 for access in _Access)
    races = {
        HazardKind.READ_WRITE: has_read & (has_write | has_atomic),
        HazardKind.WRITE_WRITE: has_write & ~has_read,
    }
    return {kind for kind, is_race in races.items() if is_race.any()}
