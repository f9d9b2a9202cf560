"""Seeded compute kernels with barriers anywhere, as GLSL, as OpenCL C and as a Python model.

In the model, a barrier completes when every work-item is waiting at some barrier or has finished.
No kernel has a race: each phase writes one half of shared memory and reads the other.
"""

import random
from collections import defaultdict

MASK = 0xFFFFFFFF
SIZE, GROUPS = 32, 2
_VARYING = ["a", "b", "id", "(id / 8u)", "(id / 8u)"]
_UNIFORM = ["n", "group", "(n + group)", "3u", "2u"]

_GLSL = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 32) in;
layout(binding = 0) buffer Values { uint values[]; };
shared uint tile[64];
uint a, b, phase, id, group, n, own[4];
#define STATE
#define PASS
#define BARRIER barrier()
%s
void main() {
    id = gl_LocalInvocationID.x; group = gl_WorkGroupID.x; n = gl_NumWorkGroups.x;
%s
}
"""
_OPENCL = """#pragma clang diagnostic ignored "-Weverything"
%s
#define STATE global uint *values, local uint *tile, uint *own, uint *pa, uint *pb, uint *pr
#define PASS values, tile, own, pa, pb, pr
#define a (*pa)
#define b (*pb)
#define phase (*pr)
%s
kernel void k(global uint *values) {
    local uint tile[64];
    uint state[3], own[4], *pa = state, *pb = state + 1, *pr = state + 2;
%s
}
"""
_BUILT_INS = """#define id ((uint)get_local_id(0))
#define group ((uint)get_group_id(0))
#define n ((uint)get_num_groups(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)"""
_INTRINSICS = """
__attribute__((const)) uint value(uint) __asm__("llvm.genx.GenISA.DCL.SystemValue.i32");
void wait(void) __asm__("llvm.genx.GenISA.threadgroupbarrier");
#define id value(17)
#define group value(14)
#define n 2u
#define BARRIER wait()"""
_START = """a = values[group * 32u + id]; b = id; phase = 0u;
own[0] = 0u; own[1] = 1u; own[2] = 2u; own[3] = 3u;
tile[id] = id; tile[32u + id] = a; BARRIER;
"""
_FINISH = "values[group * 32u + id] = a + b * 3u + own[b % 4u];"


class Kernel:
    """With `early_returns`, no other divergent branch controls a barrier."""

    def __init__(self, seed, lanes=None, early_returns=False):
        """`lanes` is the subgroup size. If it is None, there are no subgroup operations."""
        self._random, self._lanes, self._sites = random.Random(seed), lanes, 0
        self._functions, self._dropped = [], set()
        if early_returns:
            self.body = [
                *self._generate_returns(),
                *self._generate_uniform_block(2),
                *self._generate_returns(),
                *self._generate_uniform_block(1),
            ]
            self.body.append(("barrier",))
        else:
            for _ in range(self._random.randint(0, 2)):
                self._functions.append(self._generate_block(1, ["return"]))
            self.body = self._generate_block(3, ["finish"], least=3)
        self.inputs = [self._random.getrandbits(32) for _ in range(SIZE * GROUPS)]
        # A subgroup sum is undefined if barriers left its lanes in different iterations.
        dropped = None
        while dropped != len(self._dropped):
            dropped, self.expected = len(self._dropped), self._run()

    # Generation

    def _generate_expression(self, names):
        choose = self._random.choice
        return choose(["{}", "{}", "({} + {})", "({} * 5u + {})", "({} ^ {})", "({} >> 3)"]).format(
            choose(names), choose(names)
        )

    def _generate_any_expression(self):
        return self._generate_expression(self._random.choice([_VARYING, _VARYING, _UNIFORM]))

    def _generate_work(self):
        self._sites += 1
        kinds = ["set", "set", "write", "read", "own", *["sum"] * bool(self._lanes)]
        return (
            self._random.choice(kinds),
            self._random.choice("ab"),
            self._generate_any_expression(),
            self._sites,
        )

    def _generate_block(self, depth, exits, least=1, barriers=True):
        def inner(inner_exits=exits):
            return self._generate_block(depth - 1, inner_exits, barriers=barriers)

        def statement():
            kinds = ["work"] * 3 + ["barrier"] * 2 * barriers + ["exit"] * bool(exits)
            kinds += ["call"] * bool(self._functions and barriers)
            kinds += ["if", "if", "for", "do", "switch"] * bool(depth)
            match kind := self._random.choice(kinds):
                case "work":
                    return self._generate_work()
                case "barrier":
                    return (kind,)
                case "exit":
                    before_exit = [self._generate_work()] * self._random.randint(0, 1)
                    return (
                        "if",
                        f"{self._generate_any_expression()} % 3u == 0u",
                        [*before_exit, (choose(exits),)],
                        [],
                    )
                case "call":
                    return kind, self._random.randrange(len(self._functions))
                case "if":
                    return (
                        kind,
                        f"{self._generate_any_expression()} % 2u == 1u",
                        inner(),
                        choose([inner, list])(),
                    )
                case "for" | "do":
                    # A barrier in a loop's step lands in SPIR-V's continue construct.
                    step = barriers and self._random.random() < 0.15
                    return (
                        kind,
                        f"{self._generate_any_expression()} % 4u",
                        inner([*exits, "break", "continue"]),
                        step,
                    )
            return (
                kind,
                f"{self._generate_any_expression()} % 4u",
                inner([*exits, "break"]),
                inner(),
                inner(),
            )

        choose = self._random.choice
        return [statement() for _ in range(self._random.randint(least, least + 2))]

    def _generate_returns(self):
        limit = f"{self._generate_expression(_UNIFORM)} % 5u * 9u"
        tests = [f"id >= {limit}", f"a % 4u == 0u || id > {limit}", f"id + group < {limit}"]
        before_exit = [self._generate_work() for _ in range(self._random.randint(0, 2))]
        before_exit = [s for s in before_exit if s[0] != "sum"]
        return [("if", self._random.choice(tests), [*before_exit, ("finish",)], [])]

    def _generate_uniform_block(self, depth):
        statements = []
        for _ in range(self._random.randint(1, 3)):
            number = self._generate_expression(_UNIFORM)
            match self._random.choice(["barrier", "work", *["if", "for", "do"] * bool(depth)]):
                case "barrier":
                    statements.append(("barrier",))
                case "work":
                    statements += self._generate_block(2, [], barriers=False)
                case "if":
                    arms = (
                        self._generate_uniform_block(depth - 1),
                        self._generate_uniform_block(depth - 1),
                    )
                    statements.append(("if", f"{number} % 2u == 1u", *arms))
                case kind:
                    statements.append(
                        (kind, f"{number} % 4u", self._generate_uniform_block(depth - 1), False)
                    )
        return statements

    # Source text

    def glsl(self):
        return _GLSL % self._format_parts()

    def opencl(self):
        return _OPENCL % (_BUILT_INS, *self._format_parts())

    def genisa(self):
        """OpenCL C that compiles to GenISA."""
        return _OPENCL % (_INTRINSICS, *self._format_parts())

    def _format_parts(self):
        functions = "uint sync(STATE) { BARRIER; return ++phase; }\n" + "".join(
            f"void f{n}(STATE) {self._format_block(body)}\n"
            for n, body in enumerate(self._functions)
        )
        return functions, _START + self._format_block(self.body) + _FINISH

    def _format_block(self, statements):
        return "{\n" + "\n".join(map(self._format_statement, statements)) + "\n}"

    def _format_statement(self, statement):
        match statement:
            case "set", name, number, _:
                return f"{name} = {name} * 3u + {number};"
            case "write", name, number, _:
                return f"tile[phase % 2u * 32u + id] = {name} + {number};"
            case "read", name, number, _:
                return f"{name} += tile[(phase + 1u) % 2u * 32u + {number} % 32u];"
            case "own", name, number, _:
                return f"own[{number} % 4u] += {name};"
            case "sum", name, number, site:
                return "" if site in self._dropped else f"{name} += subgroupAdd({number} | 1u);"
            case ("barrier",):
                return "sync(PASS);"
            case ("finish",):
                return _FINISH + " return;"
            case "call", index:
                return f"f{index}(PASS);"
            case "if", test, then, otherwise:
                return (
                    f"if ({test}) {self._format_block(then)} else {self._format_block(otherwise)}"
                )
            case "for", count, body, step:
                head = f"uint i = {count}; i > 0u; --i" + ", sync(PASS)" * step
                return f"for ({head}) {self._format_block(body)}"
            case "do", count, body, step:
                test = "sync(PASS) > 0u && " * step + "i-- > 0u"
                return f"{{ uint i = {count}; do {self._format_block(body)} while ({test}); }}"
            case "switch", number, first, second, third:
                first, second, third = map(self._format_block, (first, second, third))
                cases = f"case 0u: {first} case 1u: {second} break; case 2u: break; default:"
                return f"switch ({number}) {{ {cases} {third} }}"
        return statement[0] + ";"

    # The model

    def _run(self):
        values = list(self.inputs)
        for group in range(GROUPS):
            tile = [*range(SIZE), *values[group * SIZE :][:SIZE]]
            items = {id: self._run_work_item(values, tile, group, id) for id in range(SIZE)}
            resumed = dict.fromkeys(items, ())
            while items:
                waiting = {}
                for first in range(0, SIZE, self._lanes or SIZE):
                    lanes = {i: items[i] for i in items if 0 <= i - first < (self._lanes or SIZE)}
                    waiting |= self._run_subgroup(lanes, resumed)
                items, resumed = {id: items[id] for id in waiting}, waiting
        return values

    def _run_subgroup(self, lanes, resumed):
        """Run one phase, and return where each lane waits. Lanes with equal paths share a sum."""
        states = {id: next(lane, None) for id, lane in lanes.items()}
        starts = defaultdict(set)
        while sums := {id: state for id, state in states.items() if state and state[1]}:
            path = min(state[0] for state in sums.values())
            converged = {id: state for id, state in sums.items() if state[0] == path}
            total = sum(state[2] for state in converged.values())
            for id, (_, site, _) in converged.items():
                starts[site].add(_get_iterations(resumed[id]))
                if len(starts[site]) > 1 and _get_iterations(path):
                    self._dropped.add(site)
                states[id] = _send(lanes[id], total)
        return {id: state[0] for id, state in states.items() if state}

    def _run_work_item(self, values, tile, group, id):
        own = [0, 1, 2, 3]
        names = {"a": values[group * SIZE + id], "b": id, "id": id, "group": group, "n": GROUPS}
        names["phase"] = 0

        def value(text):
            return eval(_compile_expression(text), {"MASK": MASK}, names)

        def barrier(path):
            yield path, None, None
            names["phase"] += 1

        def block(statements, path, may_sum=True):
            for index, statement in enumerate(statements):
                if exit := (yield from run(statement, (*path, index), may_sum)):
                    return exit
            return None

        def run(statement, path, may_sum):
            match statement:
                case "set", name, number, _:
                    names[name] = names[name] * 3 + value(number) & MASK
                case "write", name, number, _:
                    tile[names["phase"] % 2 * SIZE + id] = names[name] + value(number) & MASK
                case "read", name, number, _:
                    read = tile[(names["phase"] + 1) % 2 * SIZE + value(number) % SIZE]
                    names[name] = names[name] + read & MASK
                case "own", name, number, _:
                    own[value(number) % 4] += names[name]
                case "sum", name, number, site if site not in self._dropped:
                    if not may_sum:
                        self._dropped.add(site)
                    names[name] = names[name] + (yield path, site, value(number) | 1) & MASK
                case ("barrier",):
                    yield from barrier(path)
                case "call", index:
                    yield from block(self._functions[index], path, may_sum)
                case "if", test, then, otherwise:
                    taken = value(test)
                    arm = then if taken else otherwise
                    return (yield from block(arm, (*path, not taken), may_sum))
                case "for" | "do" as kind, count, body, step:
                    for iteration in range(value(count) + (kind == "do")):
                        exit = yield from block(body, (*path, Iteration(iteration)), may_sum)
                        if exit and exit != "continue":
                            return None if exit == "break" else exit
                        if step:
                            yield from barrier((*path, Iteration(iteration), len(body)))
                case "switch", number, first, second, third:
                    # Convergence after a fall-through is undefined.
                    arms = [[first, second], [second], [], [third]][value(number)]
                    for arm in arms:
                        arm_path = (*path, [first, second, third].index(arm), arm is third)
                        if exit := (yield from block(arm, arm_path, may_sum and arm is not second)):
                            return None if exit == "break" else exit
                case ("finish" | "return" | "break" | "continue" as exit,):
                    return exit
            return None

        yield from block(self.body, ())
        values[group * SIZE + id] = names["a"] + names["b"] * 3 + own[names["b"] % 4] & MASK


class Iteration(int):
    """An element of a path: the iteration number of a loop."""


def _get_iterations(path):
    return tuple(path[: n + 1] for n, step in enumerate(path) if isinstance(step, Iteration))


def _send(lane, value):
    try:
        return lane.send(value)
    except StopIteration:
        return None


_compiled = {}


def _compile_expression(text):
    if text not in _compiled:
        python = text.replace("u ", " ").replace("u)", ")").removesuffix("u").replace("/", "//")
        python = python.replace("||", "or").replace("(", "((").replace(")", ") & MASK)")
        _compiled[text] = compile(python, "kernel", "eval")
    return _compiled[text]
