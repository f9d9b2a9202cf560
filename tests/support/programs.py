"""Random structured programs, as GLSL, as OpenCL C and as a model in Python."""

from hypothesis import strategies as st

MASK = 0xFFFFFFFF
_OPERATORS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} ^ ~{})": lambda a, b: a ^ ~b,
    "({} / ({} | 1u))": lambda a, b: a // (b | 1),
    "({} % ({} | 1u))": lambda a, b: a % (b | 1),
    "({} << ({} & 31u))": lambda a, b: a << (b & 31),
    "uint(int({}) >> ({} & 31u))": lambda a, b: _to_signed(a) >> (b & 31),
    "uint(-int({}) < int({}))": lambda a, b: int(_to_signed(-a & MASK) < _to_signed(b)),
    "uint(!({} >= 9u && {} != 0u))": lambda a, b: int(not (a >= 9 and b != 0)),
    "uvec3({}, {}, 1u).zyx[1]": lambda a, b: b,
    "uint(uint64_t({}) * {} >> 32)": lambda a, b: a * b >> 32,
    "uint(float({} & 255u) * -float({} & 255u) + 65536.0)": lambda a, b: (
        65536 - a % 256 * (b % 256)
    ),
    "pick(Pair({}, uvec2({}, 3u)))": lambda a, b: a if a & 1 else b + 3,
}
_GLSL_PRELUDE = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 16) in;
layout(binding = 0) buffer Values { uint values[]; };
struct Pair { uint first; uvec2 rest; };
uint pick(Pair p) { if ((p.first & 1u) == 1u) return p.first; return p.rest.x + p.rest.y; }
"""
_CASTS = ["uint", "int", "float", "uint64_t", "uvec2", "uvec3"]
_OPENCL_PRELUDE = """typedef ulong uint64_t; typedef uint2 uvec2; typedef uint3 uvec3;
typedef struct { uint first; uint2 rest; } Pair;
uint pick(Pair p) { if (p.first & 1u) return p.first; return p.rest.x + p.rest.y; }
#define Pair(...) ((Pair){__VA_ARGS__})
"""


def _to_signed(a):
    return a - (a >> 31 << 32)


_expressions = st.recursive(
    st.sampled_from(["a", "b", "a", "b"]) | st.integers(0, MASK),
    lambda inner: st.tuples(st.sampled_from(list(_OPERATORS)), inner, inner),
    max_leaves=4,
)


def _create_block_strategy(depth, in_loop):
    choices = [st.tuples(st.just("set"), st.sampled_from("ab"), _expressions)] * 2
    exits = ["return", "break", "continue"] if in_loop else ["return"]
    choices.append(st.tuples(st.sampled_from(exits), _expressions))
    if depth:
        inner = _create_block_strategy(depth - 1, in_loop)
        case = _create_block_strategy(depth - 1, False)
        choices += [
            st.tuples(st.just("if"), _expressions, inner, inner),
            st.tuples(st.just("for"), _expressions, _create_block_strategy(depth - 1, True)),
            st.tuples(st.just("switch"), _expressions, case, case),
        ]
    return st.lists(st.one_of(choices), min_size=1, max_size=3)


programs = _create_block_strategy(2, False)


def _format_function(program):
    def format_expression(e):
        if isinstance(e, tuple):
            return e[0].format(format_expression(e[1]), format_expression(e[2]))
        return e if isinstance(e, str) else f"{e}u"

    def format_statement(s):
        match s:
            case "set", name, e:
                return f"{name} = {format_expression(e)};"
            case "if", e, then, otherwise:
                arms = f"{format_block(then)} else {format_block(otherwise)}"
                return f"if ({format_expression(e)} % 2u == 1u) {arms}"
            case "for", e, body:
                return (
                    f"for (uint n = {format_expression(e)} % 4u; n > 0u; --n) {format_block(body)}"
                )
            case "switch", e, first, second:
                cases = f"case 0u: case 1u: {format_block(first)}"
                cases += f" case 2u: {format_block(second)} break;"
                return f"switch ({format_expression(e)} % 4u) {{ {cases} }}"
            case exit, e:
                return (
                    f"if ({format_expression(e)} % 3u == 0u) {exit} {'a + b' * (exit == 'return')};"
                )

    def format_block(statements):
        return "{\n" + "\n".join(map(format_statement, statements)) + "\n}"

    return f"uint f(uint a, uint b) {{ {format_block(program)} return a ^ b; }}\n"


def glsl(program):
    main = "void main() { uint i = gl_LocalInvocationIndex; values[i] = f(values[i], i); }"
    return _GLSL_PRELUDE + _format_function(program) + main


def opencl(program):
    casts = "".join(f"#define {name}(...) (({name})(__VA_ARGS__))\n" for name in _CASTS)
    main = "kernel void k(global uint *v) { uint i = get_local_id(0); v[i] = f(v[i], i); }"
    return _OPENCL_PRELUDE + casts + _format_function(program) + main


def evaluate(program, a, b):
    variables = {"a": a, "b": b}

    def evaluate_expression(e):
        if isinstance(e, tuple):
            return _OPERATORS[e[0]](evaluate_expression(e[1]), evaluate_expression(e[2])) & MASK
        return variables.get(e, e)

    def run(statements):
        """Return the exit that was taken, if any."""
        for s in statements:
            taken = None
            match s:
                case "set", name, e:
                    variables[name] = evaluate_expression(e)
                case "if", e, then, otherwise:
                    taken = run(then if evaluate_expression(e) % 2 else otherwise)
                case "for", e, body:
                    for _ in range(evaluate_expression(e) % 4):
                        if (taken := run(body)) in ("break", "return"):
                            break
                    taken = taken if taken == "return" else None
                case "switch", e, first, second:
                    taken = run(
                        [first + second, first + second, second, []][evaluate_expression(e) % 4]
                    )
                case exit, e:
                    taken = exit if evaluate_expression(e) % 3 == 0 else None
            if taken:
                return taken
        return None

    has_returned = run(program)
    a, b = variables.values()
    return (a + b if has_returned else a ^ b) & MASK
