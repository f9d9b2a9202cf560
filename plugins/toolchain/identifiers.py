"""Converts names from shaders and paths to identifiers and literals for C, C++ and Rust."""

import re

_KEYWORDS = frozenset(
    """
    abstract alignas alignof and and_eq as asm async auto await become bitand bitor bool box break
    case catch char char8_t char16_t char32_t class co_await co_return co_yield compl concept const
    const_cast consteval constexpr constinit continue crate decltype default delete do double dyn
    dynamic_cast else enum explicit export extern false final float fn for friend gen goto if impl
    in inline int let long loop macro match mod move mut mutable namespace new noexcept not not_eq
    nullptr operator or or_eq override priv private protected pub public ref register
    reinterpret_cast requires restrict return self Self short signed sizeof static static_assert
    static_cast struct super switch template this thread_local throw trait true try type typedef
    typeid typename typeof typeof_unqual union unsafe unsigned unsized use using virtual void
    volatile wchar_t where while xor xor_eq yield _ NULL offsetof errno linux unix size_t
    """.split()  # noqa: SIM905
)
_BUILT_IN_TYPE = re.compile(r"u?int(8|16|32|64)_t|[iuf](8|16|32|64)")


def create_identifier(text: str) -> str:
    """Return `text` as an identifier that is valid in all three languages."""
    name = re.sub(r"[^\0-\x7f]", lambda match: f"u{ord(match[0]):04x}", text)
    name = re.sub(r"\W", "_", name)
    if not name or name[0].isdigit():
        name = "_" + name
    return name + "_" if name in _KEYWORDS or _BUILT_IN_TYPE.fullmatch(name) else name


class Scope:
    """Assigns distinct identifiers. A repeated name gets the suffix `_2`, `_3` and so on."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def declare(self, text: str) -> str:
        name = base = create_identifier(text)
        while name in self._counts:
            self._counts[base] += 1
            name = f"{base}_{self._counts[base]}"
        self._counts[name] = 1
        return name


def format_c_string(text: str) -> str:
    """Return a C string literal. Octal escapes keep quotes, trigraphs and comments inert."""
    escaped = re.sub(rb"[^\w ./=,:+-]", lambda match: b"\\%03o" % ord(match[0]), text.encode())
    return f'"{escaped.decode()}"'


def format_c_array(data: bytes, element_size: int) -> str:
    """Return the initializers of `data`, as little-endian integers of 1 or 4 bytes."""
    values = memoryview(data + bytes(-len(data) % element_size)).cast(
        "B" if element_size == 1 else "I"
    )
    format, per_line = f"0x%0{2 * element_size}x,", 16 if element_size == 1 else 8
    rows = (values[start : start + per_line] for start in range(0, len(values), per_line))
    return "\n".join("    " + format * len(row) % tuple(row) for row in rows)
