"""What OpenCL's built-ins, LLVM's intrinsics and GenISA mean to an analysis."""

import re
from functools import cache, cached_property

from gpubuild.ir import gpu, semantics
from gpubuild.ir.function import Function, Instruction, LlvmDetails
from gpubuild.ir.layout import get_type_size
from gpubuild.ir.llvm.intrinsics import (
    GENISA,
    LOCAL_ID_ARGUMENT,
    R0_ARGUMENT,
    R0_GROUP_ID,
    base_name,
)
from gpubuild.ir.llvm.metadata import Metadata
from gpubuild.ir.llvm.syntax import NAME, Cursor
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import Effect, Input, Launch, Scope, Semantics, SharedMemory, origin
from gpubuild.ir.types import PointerType
from gpubuild.ir.values import Argument, Constant, Value

_CALLS = {
    r"get_(work_dim|global_(size|offset)|num_groups|enqueued_\w+|max_sub_group_size)"
    r"|RuntimeValue|simdSize": semantics.PER_DISPATCH,
    r"get_(local_size|num_sub_groups)": semantics.PER_WORKGROUP,
    r"get_sub_group_(id|size)|hw\.\w+\.id": semantics.PER_SUBGROUP,
    r"get_sub_group_local_id|simdLaneId": semantics.LANE,
    r"get_local_linear_id": semantics.LOCAL_INDEX,
    r"get_(global_linear_id|sub_group_\w+_mask)|DCL.\w+": (Input(Scope.VARYING),),
}
_IDS = {
    gpu.LocalId: semantics.LOCAL_ID,
    gpu.GlobalId: semantics.GLOBAL_ID,
    gpu.GroupId: semantics.PER_WORKGROUP * 3,
}
_IMPLICIT_ARGUMENTS = {
    R0_ARGUMENT: tuple(Input(Scope(1 + (n in R0_GROUP_ID))) for n in range(8)),
    **dict.fromkeys([1, 2, 3, 4, 5, 7, 11, 12, 15], semantics.PER_DISPATCH),
    6: semantics.PER_WORKGROUP,
    **{LOCAL_ID_ARGUMENT + n: (id,) for n, id in enumerate(semantics.LOCAL_ID)},
}
_EFFECTS = {
    Effect.VOTE: r"sub_group_(non_uniform_)?(all|any|all_equal|reduce_\w+|ballot|broadcast_first)"
    r"|Wave(All|Ballot)",
    Effect.SHUFFLE: r"(intel_)?sub_group_(non_uniform_)?(broadcast|shuffle)"
    r"|Wave(Broadcast|ShuffleIndex)",
    Effect.COLLECTIVE: r"work_group_(all|any|broadcast|reduce_\w+)",
    Effect.CONSTANT: r"get_image_\w+|resinfoptr",
    Effect.READ: r"vload\w*|read_image\w+|(sample|gather4|ld|lod)\w*ptr|ldraw\w*|typedread",
    Effect.NONE: r"llvm\.(\w+|vector\.reduce\.\w+|\w+\.(sat|with\.overflow))(?<!trap)(?<!memcpy)"
    r"(?<!memset)(?<!memmove)(?<!assume)(?<!counter)(?<!stacksave)(?<!stackrestore)"
    r"|GetBufferPtr|[iu]bfe|bfi|bfrev|firstbit\w+|[iu]mulH|frc|rsq|fsat|__translate_sampler\w+",
    Effect.OTHER: r"\w*(sub_group|work_group|intel_|get_)\w*",
}
_SHARED = re.compile(rf"^(@{NAME}) = [^@\n]*?addrspace\(3\) global (.*)", re.M)
_FIXED_SHARED_ADDRESS = re.compile(r"to ptr addrspace\(3\)|ptr addrspace\(3\) null")
_NO_DETAILS = LlvmDetails()


@cache
def _get_inputs(callee: str) -> tuple[Input, ...] | None:
    name = base_name(callee).removeprefix(GENISA)
    return next((_CALLS[pattern] for pattern in _CALLS if re.fullmatch(pattern, name)), None)


@cache
def _get_effect(callee: str) -> Effect | None:
    name = base_name(callee).removeprefix(GENISA)
    return next((effect for effect in _EFFECTS if re.fullmatch(_EFFECTS[effect], name)), None)


class LlvmSemantics(Semantics):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._text = "".join(part for part in module.llvm if isinstance(part, str))
        self._metadata = Metadata(self._text)
        self._intel = next(iter(self._metadata.items("!IGCMetadata")), "")
        self._entries = {entry.function for entry in module.entry_points}
        self.implicit_arguments = cache(self._implicit_arguments)

    def _load_effect(self, load: Instruction) -> Effect:
        if not self.alignment(load):
            return Effect.OTHER if "atomic" in (load.details or _NO_DETAILS).flags else Effect.READ
        type = origin(load.operands[0]).type
        is_constant = isinstance(type, PointerType) and type.storage == "UniformConstant"
        return Effect.CONSTANT if is_constant else Effect.READ

    def _call_effect(self, call: Instruction, callee: str) -> Effect:
        if self.inputs(call):
            return Effect.CONSTANT
        if effect := _get_effect(callee):
            return effect
        attributes = self._metadata.attributes((call.details or _NO_DETAILS).trailer)
        is_const = callee.startswith("_Z") and "memory(none)" in attributes
        return Effect.NONE if is_const or isinstance(call, gpu.Math) else Effect.OTHER

    @cached_property
    def _function_nodes(self) -> dict[str, str]:
        """Intel's metadata node for each function, by the function's LLVM name."""
        metadata = self._metadata
        entries = metadata.items(metadata.child(self._intel, "FuncMD"))[1:]
        pairs = zip(entries[::2], entries[1::2], strict=False)
        return {name: node for key, node in pairs for name in metadata.items(key)[1:]}

    def launch(self, function: Function) -> Launch | None:
        if function not in self._entries:
            return None
        metadata, trailer = self._metadata, (function.details or _NO_DETAILS).trailer
        node = self._function_nodes.get(function.llvm, "")

        def dimensions(name: str) -> list[int]:
            children = metadata.items(metadata.child(node, name))
            return [number for child in children for number in metadata.numbers(child)]

        size = dimensions("threadGroupSize")
        size = size or metadata.numbers(metadata.attached(trailer, "reqd_work_group_size"))
        lanes = metadata.numbers(metadata.child(node, "requiredSubGroupSize"))
        lanes += metadata.numbers(metadata.attached(trailer, "intel_reqd_sub_group_size"))
        is_uniform_size = '"uniform-work-group-size"="true"' in metadata.attributes(trailer)
        return Launch(
            size=tuple(n or None for n in size) if len(size) == 3 else Launch().size,
            subgroup_size=next(filter(None, lanes), None),
            is_linear=dimensions("workGroupWalkOrder")[:1] in ([], [0]),
            may_be_partial="!kernel_arg_addr_space" in trailer and not (is_uniform_size or node),
        )

    def _implicit_arguments(self, function: Function) -> dict[Argument, int]:
        """Return Intel's id for each implicit argument. They follow the explicit ones."""
        metadata = self._metadata
        listed = metadata.child(self._function_nodes.get(function.llvm, ""), "implicitArgInfoList")
        nodes = (metadata.child(item, "argId") for item in metadata.items(listed))
        ids = [id for node in nodes for id in metadata.numbers(node)]
        return dict(zip(reversed(function.arguments), reversed(ids), strict=False))

    @cached_property
    def _arguments(self) -> dict[Value, tuple[Input, ...]]:
        arguments: dict[Value, tuple[Input, ...]] = {}
        for function in self._entries:
            arguments |= dict.fromkeys(function.arguments, semantics.PER_DISPATCH)
            for argument, id in self.implicit_arguments(function).items():
                arguments[argument] = _IMPLICIT_ARGUMENTS.get(id, (Input(Scope.VARYING),))
        return arguments

    def inputs(self, value: Value) -> tuple[Input, ...] | None:
        if isinstance(value, gpu.WorkItemId):
            ids, dimension = _IDS[type(value)], value.dimension
            return (ids[dimension] if dimension in (0, 1, 2) else Input(Scope.VARYING),)
        if not isinstance(value, Instruction):
            return self._arguments.get(value)
        inputs = _get_inputs(value.callee) if isinstance(value.callee, str) else None
        is_constant = all(isinstance(operand, Constant) for operand in value.operands)
        return inputs if is_constant or not inputs else (Input(Scope.VARYING),)

    def waits_for_group(self, barrier: Instruction) -> bool:
        return True

    def needs_derivatives(self, read: Instruction) -> bool:
        name = base_name(str(read.callee)).removeprefix(GENISA)
        return bool(re.fullmatch(r"sample[BC]*ptr|gather4[IB]\w*", name))

    def _attributes(self, function: Function) -> str:
        return self._metadata.attributes((function.details or _NO_DETAILS).trailer)

    def keeps_denormals(self, operation: Instruction) -> bool:
        width = operation.type.width
        mode = self._metadata.child(self._intel, "compOpt", f"FloatDenormMode{width}")
        flushes = rf'"denormal-fp-math{"(-f32)?" * (width == 32)}"="(preserve-sign|positive-zero)'
        return "FLOAT_DENORM_FLUSH_TO_ZERO" not in self._metadata.texts(mode) and not re.search(
            flushes, self._attributes(operation.block.function)
        )

    def may_meet_nan(self, operation: Instruction) -> bool:
        metadata = self._metadata
        return not (
            {"nnan", "fast"} & set((operation.details or _NO_DETAILS).flags.split())
            or any(metadata.numbers(metadata.child(self._intel, "compOpt", "FiniteMathOnly")))
            or '"no-nans-fp-math"="true"' in self._attributes(operation.block.function)
        )

    def alignment(self, access: Instruction) -> int:
        details = access.details or _NO_DETAILS
        match = re.search(r"\balign (\d+)", details.trailer)
        return 0 if details.flags else int(match[1]) if match else 1

    def shared_memory(self, function: Function) -> SharedMemory:
        instructions = function.instructions
        used = {operand.llvm for instruction in instructions for operand in instruction.operands}
        is_explicit = bool(self._intel) and any(map(_is_fixed_shared_address, instructions))
        cursor, total = Cursor(), 0
        cursor.read_structs(self._text)
        for name, definition in _SHARED.findall(self._text):
            if any(name in text for text in used):
                cursor.start(definition)
                total += get_type_size(cursor.parse_type()) or 0
        return SharedMemory(total, is_explicit)


def _is_fixed_shared_address(instruction: Instruction) -> bool:
    text = [f"{operand.type.llvm} {operand.llvm}" for operand in instruction.operands]
    text += [f"to {instruction.type.llvm}"] * (instruction.op == "inttoptr")
    return bool(_FIXED_SHARED_ADDRESS.search(", ".join(text)))
