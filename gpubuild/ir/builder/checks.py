"""Type checks, so that a builder reports an error at the call and not as invalid IR later."""

from gpubuild.ir.types import BOOL, VOID, ArrayType, PointerType, StructType, Type, VectorType
from gpubuild.ir.values import Constant, Value, constant

type Number = Value | float
"""A value, or a Python number that takes the type of the other operands."""

FLOAT_OPS = {"fadd", "fsub", "fmul", "fdiv", "frem"}
BITWISE_OPS = {"and", "or", "xor"}
INTEGER_OPS = {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr"}
# For each numeric cast: whether the operand and the result are floats, and the change of width.
_CASTS = {
    "trunc": (False, False, -1), "zext": (False, False, 1), "sext": (False, False, 1),
    "fptrunc": (True, True, -1), "fpext": (True, True, 1),
    "fptoui": (True, False, 0), "fptosi": (True, False, 0),
    "uitofp": (False, True, 0), "sitofp": (False, True, 0),
}  # fmt: skip


def get_common_type(*operands: Number) -> Type:
    """Return the type of the first of `operands` that is not a Python number."""
    for operand in operands:
        if isinstance(operand, Value):
            return operand.type
    raise TypeError("plain numbers have no type: create one with ir.constant(type, number)")


def get_element_count(type: Type) -> int:
    """Return the number of elements in a vector `type`, or else 1."""
    return type.count if isinstance(type, VectorType) else 1


def coerce(type: Type, operand: Number, *, ignore_sign: bool = True) -> Value:
    """Return `operand` as a value of `type`. With `ignore_sign`, signedness may differ."""
    if not isinstance(operand, Value):
        return constant(type, operand)
    actual = operand.type
    is_same_size = (actual.width, get_element_count(actual)) == (
        type.width,
        get_element_count(type),
    )
    if is_same_type(actual, type) or (
        ignore_sign and is_same_size and type.is_int and actual.is_int
    ):
        return operand
    raise TypeError(f"expected a value of type {type}, not {actual}")


def unify(*operands: Number, ignore_sign: bool = True) -> tuple[Value, ...]:
    """Return `operands` as values of their common type."""
    type = get_common_type(*operands)
    return tuple(coerce(type, operand, ignore_sign=ignore_sign) for operand in operands)


def is_same_type(a: Type, b: Type) -> bool:
    """Return True if the writer declares `a` and `b` as one type."""
    match a, b:
        case _ if a is b or (a.llvm and a.llvm == b.llvm):
            return True
        case PointerType(), PointerType():
            is_opaque = VOID in (a.pointee, b.pointee)
            return a.storage == b.storage and (is_opaque or is_same_type(a.pointee, b.pointee))
        case ArrayType(length=Value() as m), ArrayType(length=Value() as n):
            is_same_length = m is n or (m.number is not None and m.number == n.number)
            is_plain = not (a.decorations or b.decorations)
            return is_plain and is_same_length and is_same_type(a.element, b.element)
    return False


def check_condition(value: Value) -> Value:
    """Return `value`, which must be a scalar Boolean."""
    if not isinstance(value, Value) or value.type is not BOOL:
        actual = value.type if isinstance(value, Value) else repr(value)
        raise TypeError(f"expected a bool condition, not {actual}; see compare(), any() and all()")
    return value


def check_number(type: Type, operation: str) -> None:
    """Raise `TypeError` unless `type`, an operand of `operation`, is a scalar or a vector."""
    if not type.width:
        raise TypeError(f"{operation} requires a scalar or a vector, not {type}")


def check_binary(op: str, type: Type) -> None:
    """Raise an error unless `op` is a binary operator for operands of `type`."""
    if op not in FLOAT_OPS | BITWISE_OPS | INTEGER_OPS:
        raise ValueError(f"'{op}' is not a binary operator")
    check_number(type, op)
    if (op in FLOAT_OPS) != type.is_float or (type.scalar is BOOL and op not in BITWISE_OPS):
        raise TypeError(f"{op} does not apply to {type}")


def check_cast(op: str, old: Type, new: Type) -> None:
    """Raise an error unless the cast `op` converts type `old` to type `new`."""
    if op in _CASTS:
        *are_floats, growth = _CASTS[op]
        is_valid = (
            bool(old.width and new.width)
            and [old.is_float, new.is_float] == are_floats
            and get_element_count(old) == get_element_count(new)
            and (not growth or (new.width - old.width) * growth > 0)
        )
    elif op == "bitcast":
        sizes = {type.width * get_element_count(type) for type in (old, new)}
        is_valid = len(sizes) == 1 or 0 in sizes
    elif op in ("ptrtoint", "inttoptr", "addrspacecast"):
        is_valid = (old.is_int, new.is_int) == (op == "inttoptr", op == "ptrtoint")
    else:
        raise ValueError(f"'{op}' is not a cast")
    if not is_valid:
        raise TypeError(f"{op} cannot convert {old} to {new}")


def get_member_count(type: Type) -> int | None:
    """Return the number of members of `type`, or None if that is not a compile-time constant."""
    match type:
        case StructType():
            return len(type.members)
        case VectorType(count=count) | ArrayType(length=Constant(bits=count)):
            return count
    return None


def get_member_type(type: Type, index: int | None) -> Type:
    """Return the type of member `index` of `type`. None stands for a dynamic index."""
    count = get_member_count(type)
    if index is None and isinstance(type, StructType):
        raise TypeError(f"an index into the struct {type} must be a constant")
    if index is not None and (index < 0 or (count is not None and index >= count)):
        raise TypeError(f"{type} has no member {index}")
    if (member := type.member(index or 0)) is None:
        raise TypeError(f"{type} has no members")
    return member


def get_pointee(pointer: Value) -> Type:
    """Return the type that `pointer` points to."""
    if not isinstance(pointer.type, PointerType) or pointer.type.pointee is VOID:
        raise TypeError(f"expected a pointer to a known type, not {pointer.type}")
    return pointer.type.pointee
