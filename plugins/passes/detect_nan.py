"""Records the source line at which each invocation first sees a NaN.

One NaN spreads through every blur and average after it, so the image rarely shows its origin. The
checks are branch-free and keep derivatives valid; an invocation writes its record as it ends.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from gpubuild import ir
from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import U32, Builder, Instruction, Module, Value, gpu

_PAIR, _RECORD = ir.vector(U32, 2), ir.vector(U32, 4)
_INFINITY_BITS = {32: 0x7F800000, 64: 0x7FF00000}  # of a float, and of a double's high word
_MOVES = ("phi", "select", "extract", "insert", "shuffle", "spirv.Composite", "spirv.Copy")


@dataclass(frozen=True)
class DetectNan(Pass):
    """Log the first NaN of each invocation to a storage buffer."""

    name = "detect-nan"
    formats = ("spirv",)

    set: int = 0
    binding: int = 31
    capacity: int = 256  # records in the buffer
    infinities: bool = False  # whether they are reported too

    def __post_init__(self) -> None:
        if min(self.set, self.binding) < 0 or not 0 < self.capacity <= 1 << 22:
            raise ValueError(
                "'set' and 'binding' must not be negative, and 'capacity' is 1 to 2**22"
            )

    def run_on_module(self, module: Module, context: Context) -> None:
        sites = [i for function in module.functions for i in function.instructions if _is_source(i)]
        if not sites:
            return None
        members = {"count": U32, "records": ir.ArrayType(_RECORD, ir.constant(U32, self.capacity))}
        try:
            log = module.interface.add_buffer("nan_log", members, self.set, self.binding)
        except ValueError as error:
            return context.error(sites[0], f"cannot add the NaN log: {error}")
        first_site = ir.Variable(ir.PointerType(_PAIR, "Private"), ir.Zero(_PAIR))
        for site in sites:
            self._add_check(site, first_site)
        entry_functions = {entry.function for entry in module.entry_points}
        for function in module.functions:
            for exit in function.instructions:
                is_return = exit.op == "ret" and function in entry_functions
                if is_return or isinstance(exit, gpu.Discard) or (exit.callee and not exit.next):
                    self._add_report(Builder.before(exit), first_site, log.variable)
        return context.remark(sites[0], f"checks {len(sites)} results for NaN")

    def _add_check(self, site: Instruction, first_site: Value) -> None:
        builder, (file, line, _) = Builder.after(site), site.place or ("", 0, 0)
        is_invalid = builder.any(*(self._test(builder, part) for part in _split(builder, site)))
        previous = builder.load(first_site)
        is_first = builder.all(is_invalid, builder.compare(builder.extract(previous, 0), "==", 0))
        numbers = zlib.crc32(file.encode(errors="surrogateescape")) or 1, line
        current = ir.Aggregate(_PAIR, tuple(ir.constant(U32, number) for number in numbers))
        builder.store(builder.select(is_first, current, previous), first_site)

    def _test(self, builder: Builder, value: Value) -> Value:
        """Compare the bits of `value`, because a driver may fold `x != x` to false."""
        if value.type.width == 64:
            bits = builder.extract(builder.cast("bitcast", value, _PAIR), 1)
        else:
            bits = builder.bitcast(builder.convert(value, ir.F32), U32)
        magnitude, limit = (
            builder.binary("and", bits, 0x7FFFFFFF),
            _INFINITY_BITS[max(value.type.width, 32)],
        )
        return builder.compare(magnitude, ">=" if self.infinities else ">", limit)

    def _add_report(self, builder: Builder, first_site: Value, log: Value) -> None:
        site = builder.load(first_site)
        failed, _ = builder.branch(builder.compare(builder.extract(site, 0), "!=", 0))
        index = failed.atomic("add", failed.element(log, 0), 1)
        writer, _ = failed.branch(failed.compare(index, "<", self.capacity))
        record = writer.construct(_RECORD, [site, *_build_position(writer)])
        writer.store(record, writer.element(log, 1, index))


def _is_source(instruction: Instruction) -> bool:
    """Return True if the result is floating-point data that no other check has seen."""
    if not (instruction.type.is_float or isinstance(instruction.type, ir.MatrixType)):
        return False
    match instruction:
        case Instruction(op="load", operands=[Value(type=ir.PointerType(storage=storage)), *_]):
            return storage not in ("Function", "Private")
        case Instruction(callee=str(callee)):
            return not (callee or instruction.op).startswith(_MOVES)
    return False  # a call to a function, which has its own checks


def _split(builder: Builder, value: Value) -> list[Value]:
    """Return the columns of a matrix, the elements of a vector of doubles, or else `value`."""
    if isinstance(value.type, ir.MatrixType) and value.type.length:
        columns = (builder.extract(value, n) for n in range(int(value.type.length.number or 0)))
        return [part for column in columns for part in _split(builder, column)]
    return builder.elements(value) if value.type.width == 64 else [value]


def _build_position(builder: Builder) -> Sequence[Value | int]:
    """Return the pixel of a fragment, or the global id in a stage with workgroups, or zeros."""
    module = builder.block.function.module
    models = {entry.model for entry in module.entry_points}
    if models == {"Fragment"}:
        position = module.interface.get_built_in("FragCoord", ir.vector(ir.F32, 4))
        return builder.elements(builder.convert(builder.load(position.variable), U32))[:2]
    if models <= {"GLCompute", "TaskEXT", "MeshEXT"}:
        return [builder.work_item_id(gpu.GlobalId, dimension) for dimension in range(2)]
    return [0, 0]


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [DetectNan]
