"""Which invocations agree on each value, and which reach each block together."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpubuild.ir.analysis.affine import (
    CONSTANT,
    UNIFORM_FORMS,
    VARYING,
    Arithmetic,
    Form,
    Id,
    combine_forms,
)
from gpubuild.ir.analysis.divergence import Divergence, JoinPoint
from gpubuild.ir.analysis.elements import Elements, Forms, join_all, merge_elements
from gpubuild.ir.analysis.loops import NaturalLoop
from gpubuild.ir.analysis.variables import Variables, get_storage_class, is_private
from gpubuild.ir.function import Block, Function, Instruction
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import Effect, Input, Launch, Scope, origin
from gpubuild.ir.types import VOID, PointerType
from gpubuild.ir.values import Argument, Constant, Value

# The scope in which one address is the same memory. Other storage is private to an invocation.
SHARING = {
    **dict.fromkeys(["Workgroup", "TaskPayloadWorkgroupEXT"], Scope.WORKGROUP),
    **dict.fromkeys(["Uniform", "UniformConstant", "PushConstant"], Scope.DISPATCH),
    **dict.fromkeys(["StorageBuffer", "PhysicalStorageBuffer", "CrossWorkgroup"], Scope.DISPATCH),
}
_UNKNOWN_LAUNCH = Launch(is_linear=False)
_SCOPE_LIMITS = {Effect.OTHER: Scope.VARYING, Effect.SHUFFLE: Scope.SUBGROUP}
_RESULT_SCOPES = {Effect.VOTE: Scope.SUBGROUP, Effect.COLLECTIVE: Scope.WORKGROUP}


class Uniformity:
    """The uniformity analysis of `module`.

    `subgroup_sizes` are the sizes that the device may use, as in `context.facts`. With
    `assume_no_wrap`, `a + id < b + id` is uniform unless the code shows that a side may wrap.
    """

    def __init__(
        self,
        module: Module,
        subgroup_sizes: Sequence[int] | None = None,
        *,
        assume_no_wrap: bool = True,
    ) -> None:
        self._semantics, self._max_subgroup_size = module.semantics, max(subgroup_sizes or [0])
        self._elements = Elements(Arithmetic(assume_no_wrap))
        self._control = {f: Divergence(f) for f in module.functions if f.blocks}
        blocks = [block for control in self._control.values() for block in control.loops.order]
        self._blocks = {block for function in self._control for block in function.blocks}
        self._instructions = [i for block in blocks for i in block.instructions]
        self._rank = {instruction: n for n, instruction in enumerate(self._instructions)}
        self._variables = Variables(module, self._instructions)
        self._forms: dict[Value, Forms] = {}  # also what a function returns
        self._contents: dict[Value, Forms] = {}  # of each cell of private variables
        self._branches: dict[Block, Scope] = {}
        self._entries: dict[Function, tuple[Scope, Block]] = {}  # the narrowest call
        self._readers = defaultdict[Value, list[Instruction]](list)  # besides its users
        self._writers = defaultdict[Value, list[Instruction]](list)
        for instruction in self._instructions:
            if isinstance(instruction.callee, Function):
                self._readers[instruction.callee].append(instruction)
            elif instruction.op == "load" and is_private(instruction.operands[0]):
                self._readers[self._variables.cell(instruction.operands[0])].append(instruction)
            elif instruction.op == "store" and is_private(instruction.operands[1]):
                self._writers[self._variables.cell(instruction.operands[1])].append(instruction)
        self._launches = self._find_launches()
        self._pending: list[int] = []
        self._requested: set[Value] = set()
        self._is_stable = [False] * len(self._instructions)
        self._assume_inputs()
        calls = [call for function in self._control for call in self._readers.get(function, ())]
        self._solve([*(block.terminator for block in blocks), *calls])

    def scope(self, value: Value, at: Block | None = None) -> Scope:
        """Return the widest scope in which `value` is uniform; for a block, in which it is reached.

        `at` is the block that uses the value, which may be uniform inside a loop but not after it.
        """
        if isinstance(value, Block):
            if value not in self._blocks:  # created after the analysis
                return Scope.VARYING
            entry = self._entries.get(value.function, [Scope.DISPATCH])[0]
            return min(entry, self._control[value.function].blocks.get(value, Scope.DISPATCH))
        return self.form(value, at).scope

    def stride(self, value: Value, at: Block | None = None) -> int | None:
        """Return the increase of `value` from one lane to the next, as seen in the block `at`.

        It is in bytes for an address, 0 for a uniform value, and None for an irregular one. It
        assumes that no index wraps.
        """
        return self.form(value, at).stride

    def form(self, value: Value, at: Block | None = None) -> Form:
        """Return `value`, as seen in the block `at`, as a uniform value plus multiples of ids."""
        self._solve([value])
        return merge_elements(self._get_forms(value, at) or (VARYING,))

    def branch_scope(self, block: Block) -> Scope:
        """Return the widest scope whose invocations take the same edge out of `block`."""
        return self._branches.get(block, Scope.DISPATCH)

    def loop_scope(self, loop: NaturalLoop) -> Scope:
        """Return the widest scope whose invocations leave `loop` in the same iteration."""
        control = self._control[loop.header.function]
        return control.exit_scopes.get(control.loops.around(loop.header)[-1], Scope.DISPATCH)

    def cause(self, block: Block) -> Instruction | None:
        """Return the branch that narrows the scope of `block`, possibly in a caller, or None."""
        control = self._control[block.function]
        while control.blocks.get(block, Scope.DISPATCH) != self.scope(block):
            block = self._entries[block.function][1]
            control = self._control[block.function]
        return control.causes[block].terminator if block in control.causes else None

    def control(self, function: Function) -> Divergence:
        """Return the loops of `function`, and where each divergent branch reconverges."""
        return self._control[function]

    # The solver: each value starts as unknown, and its scope can only narrow.

    def _find_launches(self) -> dict[Function, Launch]:
        """Return the launch of each function, if all entry points that reach it have the same."""
        launches = {f: launch for f in self._control if (launch := self._semantics.launch(f))}
        callees = defaultdict[Function, list[Function]](list)
        for callee in self._control:
            for call in self._readers.get(callee, ()):
                callees[call.block.function].append(callee)
        pending = list(launches)
        while pending:
            launch = launches[caller := pending.pop()]
            for callee in callees[caller]:
                merged = launch if launches.get(callee, launch) == launch else _UNKNOWN_LAUNCH
                if launches.get(callee) != merged:
                    launches[callee] = merged
                    pending.append(callee)
        return launches

    def _assume_inputs(self) -> None:
        self._contents |= dict.fromkeys(self._variables.initialized, (CONSTANT,))
        self._contents |= dict.fromkeys(self._variables.unknown, (VARYING,))
        for function in self._control:
            for argument in function.arguments:
                if inputs := self._semantics.inputs(argument):
                    self._forms[argument] = self._get_input_forms(inputs, function)
                elif function not in self._readers or function.users:
                    self._forms[argument] = (VARYING,)

    def _solve(self, values: list[Value]) -> None:
        """Solve only for the dependencies of `values`, since most values control no branch."""
        while values:
            value = values.pop()
            if isinstance(value, Instruction) and value not in self._requested:
                self._requested.add(value)
                self._pending += [self._rank[value]] if value in self._rank else []
                values += value.operands
                if value.op == "load":
                    values += self._writers.pop(self._variables.cell(value.operands[0]), ())
        heapq.heapify(self._pending)
        while self._pending:
            index = heapq.heappop(self._pending)
            self._is_stable[index] = True
            self._visit(self._instructions[index])

    def _revisit(self, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            index = self._rank.get(instruction)
            if index is not None and self._is_stable[index]:
                self._is_stable[index] = False
                heapq.heappush(self._pending, index)

    def _narrow(self, table: dict[Value, Forms], key: Value, forms: Forms | None) -> None:
        old = table.get(key)
        new = join_all([old, forms]) if old and forms else forms
        if new and new != old:
            table[key] = new
            self._revisit(self._readers.get(key, ()))
            self._revisit(key.users)

    def _get_forms(self, value: Value, at: Block | None) -> Forms | None:
        """Return the forms of `value` in the block `at`, or None if they are not computed yet."""
        if not isinstance(value, Instruction):
            return self._forms.get(value) if isinstance(value, Argument) else (CONSTANT,)
        forms = self._forms.get(value)
        if forms and at and at is not value.block:
            control = self._control[at.function]
            for loop in control.loops.around(value.block) if control.exit_scopes else ():
                if loop in control.exit_scopes and at not in loop and value in loop.changing:
                    forms = _limit_scope(forms, control.exit_scopes[loop])
            if not control.loops.is_reducible:
                forms = _limit_scope(forms, control.blocks.get(value.block, Scope.DISPATCH))
        return forms

    def _visit(self, instruction: Instruction) -> None:
        op, block = instruction.op, instruction.block
        operands = [self._get_forms(operand, block) for operand in instruction.operands]
        available = [forms for forms in operands if forms]
        if op == "phi":
            if incoming := [forms for forms in operands[::2] if forms]:
                scope = self._control[block.function].joins.get(block, Scope.DISPATCH)
                is_one_value = len(set(instruction.operands[::2])) == 1
                joined = _limit_scope(join_all(incoming), Scope.DISPATCH if is_one_value else scope)
                self._narrow(self._forms, instruction, joined)
        elif len(available) < len(operands):
            pass
        elif op in ("br", "switch"):
            self._branch(block, merge_elements(available[0]).scope)
        elif op == "ret" and available:
            scope = self._control[block.function].joins.get(block.function, Scope.DISPATCH)
            self._narrow(self._forms, block.function, _limit_scope(available[0], scope))
        elif op == "store":
            self._store(instruction, available[0], merge_elements(available[1]))
        elif isinstance(instruction.callee, Function) and instruction.callee.blocks:
            self._call(instruction, instruction.callee, available)
        elif instruction.type is not VOID:
            self._narrow(self._forms, instruction, self._result(instruction, available))

    def _branch(self, block: Block, scope: Scope) -> None:
        if scope < self.branch_scope(block) and len(block.successors) > 1:
            self._branches[block] = scope
            for point in self._control[block.function].spread(block, scope):
                self._revisit(_find_affected(point))

    def _store(self, store: Instruction, value: Forms, address: Form) -> None:
        pointer = store.operands[1]
        if is_private(pointer):
            cell = self._variables.cell(pointer)
            if not _is_whole_variable(pointer, store.operands[0]):
                value = (combine_forms(value),)
            scope = min(self.scope(store.block), address.scope)
            self._narrow(self._contents, cell, _limit_scope(value, scope))

    def _call(self, call: Instruction, callee: Function, arguments: list[Forms]) -> None:
        scope = self.scope(call.block)
        if scope < self._entries.get(callee, [Scope.DISPATCH])[0]:
            self._entries[callee] = scope, call.block
            self._revisit(callee.instructions)
        for parameter, forms in zip(callee.arguments, arguments, strict=False):
            self._narrow(self._forms, parameter, forms)
        self._narrow(self._forms, call, self._forms.get(callee))

    def _result(self, instruction: Instruction, operands: list[Forms]) -> Forms:
        if inputs := self._semantics.inputs(instruction):
            return self._get_input_forms(inputs, instruction.block.function)
        if instruction.op == "alloca":
            return (CONSTANT,)
        effect = self._semantics.effect(instruction)
        if effect is Effect.NONE:
            return self._elements.result(instruction, operands)
        if effect in _RESULT_SCOPES:
            return (UNIFORM_FORMS[_RESULT_SCOPES[effect]],)
        forms = list(map(merge_elements, operands))
        if effect is Effect.SHUFFLE:  # a uniform value stays uniform for any lane index
            is_scoped = isinstance(instruction.operands[0], Constant)
            value, *index = forms[is_scoped:]
            forms = [UNIFORM_FORMS[max(value.scope, combine_forms(index).scope)]]
        result = combine_forms(forms).within(_SCOPE_LIMITS.get(effect, Scope.DISPATCH))
        for pointer in instruction.operands:
            if isinstance(pointer.type, PointerType) and result is not VARYING:
                contents = self._get_contents(instruction, pointer)
                if _is_whole_variable(pointer, instruction):
                    return _limit_scope(contents, result.scope)
                result = combine_forms([result, *contents])
        return (result,)

    def _get_contents(self, reader: Instruction, pointer: Value) -> Forms:
        if is_private(pointer):
            cell = self._variables.cell(pointer)
            return self._contents.get(cell, (CONSTANT,)) if reader.op == "load" else (VARYING,)
        storage = get_storage_class(pointer)
        is_resource = storage.startswith("AddressSpace")
        return (
            UNIFORM_FORMS[Scope.DISPATCH if is_resource else SHARING.get(storage, Scope.VARYING)],
        )

    def _get_input_forms(self, inputs: tuple[Input, ...], function: Function) -> Forms:
        launch = self._launches.get(function, _UNKNOWN_LAUNCH)
        width = launch.subgroup_size or self._max_subgroup_size
        x, y, z = launch.size
        rows = bool(launch.is_linear and width and x and x % width == 0)
        planes = rows or bool(launch.is_linear and width and x and y and x * y % width == 0)
        is_one_row = launch.is_linear and (y, z) == (1, 1)
        ids = {
            "x": Id("x", Scope.VARYING, rows or is_one_row),
            "y": Id("y", Scope(rows), False),
            "z": Id("z", Scope(planes), False),
            "index": Id("index", Scope.VARYING, launch.is_linear),
            "lane": Id("lane", Scope.VARYING, True),
        }
        if (y, z) == (1, 1):
            ids["index"] = ids["x"]
        flat = [axis for axis, size in zip("xyz", launch.size, strict=True) if size == 1]
        ids = {name: id for name, id in ids.items() if id.name not in flat}
        return tuple(
            Form(s, ((ids[name], 1),)) if name in ids else UNIFORM_FORMS[s] for s, name in inputs
        )


def _limit_scope(forms: Forms, scope: Scope) -> Forms:
    return forms if scope is Scope.DISPATCH else tuple(form.within(scope) for form in forms)


def _is_whole_variable(pointer: Value, value: Value) -> bool:
    """Return True if `value` is the entire content of the private variable `pointer`."""
    is_variable = is_private(pointer) and origin(pointer) is pointer
    is_typed = isinstance(pointer.type, PointerType) and pointer.type.pointee is value.type
    return is_variable and is_typed and bool(value.type.width)


def _find_affected(point: JoinPoint) -> Iterable[Instruction]:
    if isinstance(point, Block):
        return [user for i in point.instructions for user in (i, *i.users)]
    if isinstance(point, Function):
        return point.find("ret")
    return (user for block in point.blocks for i in block.instructions for user in i.users)
