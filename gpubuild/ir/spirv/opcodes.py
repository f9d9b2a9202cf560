"""The SPIR-V opcodes of the IR's ordinary instructions and of its GPU vocabulary."""

from collections.abc import Iterable

from gpubuild.ir import gpu
from gpubuild.ir.function import Instruction
from gpubuild.ir.spirv import grammar
from gpubuild.ir.spirv.enums import BuiltIn

PREFIX = "spirv."
_GLSL = grammar.GLSL_SET + "."

# Opcodes with the same operands, in the same order, as the LLVM instruction: (op, predicate).
ARITHMETIC = {
    "FAdd": ("fadd", ""), "FSub": ("fsub", ""), "FMul": ("fmul", ""), "FDiv": ("fdiv", ""),
    "FRem": ("frem", ""), "FNegate": ("fneg", ""),
    "IAdd": ("add", ""), "ISub": ("sub", ""), "IMul": ("mul", ""),
    "SDiv": ("sdiv", ""), "UDiv": ("udiv", ""), "SRem": ("srem", ""), "UMod": ("urem", ""),
    "BitwiseAnd": ("and", ""), "BitwiseOr": ("or", ""), "BitwiseXor": ("xor", ""),
    "ShiftLeftLogical": ("shl", ""),
    "ShiftRightLogical": ("lshr", ""), "ShiftRightArithmetic": ("ashr", ""),
    "IEqual": ("icmp", "eq"), "INotEqual": ("icmp", "ne"),
    "ConvertFToS": ("fptosi", ""), "ConvertFToU": ("fptoui", ""),
    "ConvertSToF": ("sitofp", ""), "ConvertUToF": ("uitofp", ""), "Bitcast": ("bitcast", ""),
    "VectorExtractDynamic": ("extractelement", ""), "VectorInsertDynamic": ("insertelement", ""),
}  # fmt: skip
_ORDERS = {"LessThan": "lt", "LessThanEqual": "le", "GreaterThan": "gt", "GreaterThanEqual": "ge"}
for _name, _order in _ORDERS.items():
    ARITHMETIC["S" + _name] = ("icmp", "s" + _order)
    ARITHMETIC["U" + _name] = ("icmp", "u" + _order)
for _name, _order in {**_ORDERS, "Equal": "eq", "NotEqual": "ne"}.items():
    ARITHMETIC["FOrd" + _name] = ("fcmp", "o" + _order)
    ARITHMETIC["FUnord" + _name] = ("fcmp", "u" + _order)

LOGICAL = {
    "LogicalAnd": ("and", ""), "LogicalOr": ("or", ""),
    "LogicalEqual": ("icmp", "eq"), "LogicalNotEqual": ("icmp", "ne"),
}  # fmt: skip

# The same, for instructions that take operands of any type.
DIRECT = {
    "Select": "select", "Phi": "phi", "Load": "load", "Unreachable": "unreachable",
    "Branch": "br", "BranchConditional": "br", "Return": "ret", "ReturnValue": "ret",
    "ConvertUToPtr": "inttoptr", "ConvertPtrToU": "ptrtoint",
}  # fmt: skip

# Changes of width: the op that widens, and the op that narrows.
RESIZES = {
    "FConvert": ("fpext", "fptrunc"), "SConvert": ("sext", "trunc"), "UConvert": ("zext", "trunc"),
}  # fmt: skip

# Opcodes that the reader and the writer translate case by case, with the ops that they map to.
RESHAPED = {
    "SNegate": ["sub"], "Not": ["xor"], "LogicalNot": ["xor"],
    "CompositeExtract": ["extractelement", "extractvalue"],
    "CompositeInsert": ["insertelement", "insertvalue"],
    "VectorShuffle": ["shufflevector"], "AccessChain": ["getelementptr"],
    "Variable": ["alloca"], "Store": ["store"], "Switch": ["switch"], "FunctionCall": ["call"],
}  # fmt: skip


def _prefix_glsl(*names: str) -> list[str]:
    return [_GLSL + name for name in names]


def _find_image_opcodes(*suffixes: str) -> list[str]:
    core = [name for name in grammar.BY_NAME if name.startswith("Image") and "QCOM" not in name]
    return [name for name in core if name.endswith(suffixes)]


# The builder emits the first opcode of each class.
VOCABULARY: dict[type[Instruction], list[str]] = {
    **{
        kind: _prefix_glsl(kind.__name__)
        for kind in (*gpu.Unary.__subclasses__(), gpu.Atan2, gpu.Pow)
    },
    gpu.Abs: _prefix_glsl("FAbs"),
    gpu.Min: _prefix_glsl("FMin", "NMin"),
    gpu.Max: _prefix_glsl("FMax", "NMax"),
    gpu.Clamp: _prefix_glsl("FClamp", "NClamp"),
    gpu.Fma: _prefix_glsl("Fma"),
    gpu.DerivativeX: ["DPdxFine", "DPdx", "DPdxCoarse"],
    gpu.DerivativeY: ["DPdyFine", "DPdy", "DPdyCoarse"],
    gpu.Fwidth: ["FwidthFine", "Fwidth", "FwidthCoarse"],
    gpu.Sample: _find_image_opcodes("ImplicitLod", "ExplicitLod"),
    gpu.Gather: _find_image_opcodes("Gather"),
    gpu.Barrier: ["ControlBarrier"],
    gpu.Fence: ["MemoryBarrier"],
    gpu.Discard: ["Kill", "TerminateInvocation", "DemoteToHelperInvocation"],
}
CLASSES = {name: kind for kind, names in VOCABULARY.items() for name in names}
# An invocation id is a load from the variable with this BuiltIn decoration.
ID_BUILT_INS: dict[type[gpu.WorkItemId], int] = {
    gpu.GroupId: BuiltIn.WorkgroupId,
    gpu.LocalId: BuiltIn.LocalInvocationId,
    gpu.GlobalId: BuiltIn.GlobalInvocationId,
}


def get_extended_name(instruction_set: str, number: int) -> str:
    name = instruction_set == grammar.GLSL_SET and grammar.GLSL_NAMES.get(number)
    return f"{instruction_set}.{name or number}"


def get_opcode(name: str) -> int | tuple[str, int]:
    """Return the spelling `name` as a key of `binary.count_opcodes`."""
    instruction_set, _, member = name.rpartition(".")
    if instruction_set:
        return instruction_set, int(grammar.GLSL_NUMBERS.get(member, member))
    return grammar.BY_NAME[name].number


def find_opcodes(triggers: Iterable[type[Instruction] | str]) -> set[int | tuple[str, int]]:
    """Return every opcode that can decode to a match of `Function.find(*triggers)`."""
    ops = {
        **{name: [op] for name, (op, _) in (ARITHMETIC | LOGICAL).items()},
        **{name: [op] for name, op in DIRECT.items()},
        **RESIZES,
        **RESHAPED,
    }
    names: list[str] = []
    for trigger in triggers:
        if isinstance(trigger, type):
            matches = ["Load"] * any(issubclass(kind, trigger) for kind in ID_BUILT_INS)
            matches += [name for name, kind in CLASSES.items() if issubclass(kind, trigger)]
        elif trigger == "call":
            matches = list(grammar.BY_NAME)
        elif trigger.startswith(PREFIX):
            matches = [trigger.removeprefix(PREFIX)]
        else:
            matches = [name for name in ops if trigger in ops[name]]
        names += matches
    return set(map(get_opcode, names))
