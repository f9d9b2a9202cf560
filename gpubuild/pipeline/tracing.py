"""Records the changes of each pass, for `opt`, `check`, `report` and tests."""

import difflib
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from gpubuild.api import Format
from gpubuild.diagnostics import Phase
from gpubuild.ir import Module, UnsupportedModuleError, gpu
from gpubuild.ir.analysis import Uniformity
from gpubuild.ir.llvm.disassembly import Disassembly, get_function_text
from gpubuild.pipeline.module_state import ModuleState
from gpubuild.pipeline.task import BackendOptions, Change, Node, Trace

TRACER_PHASE = Phase("tracer")


class Tracer:
    """Builds the `Trace` of the module `data`. `mark` is called when tracing work starts."""

    def __init__(
        self, options: BackendOptions, format: Format, data: bytes, mark: Callable[[Phase], None]
    ) -> None:
        self._options, self._format, self._data, self._mark = options, format, data, mark
        self._get_disassembly = cache(Disassembly)
        self._trace = Trace()
        self._before_pass = b"", ""
        self._edited_module: Module | None = None

    def record_before_pass(self, state: ModuleState) -> None:
        self._before_pass = self._encode(state), self._disassemble(state.module)
        self._trace.text = self._trace.text or self._before_pass[1]

    def record_change(self, state: ModuleState) -> None:
        self._edited_module = state.module
        data_before, text_before = self._before_pass
        data_after, text_after = self._encode(state), self._disassemble(state.module)
        change = Change(state.editor, data_before, data_after, text_before, text_after)
        self._trace.changes.append(change)

    def finish(self, is_valid: bool) -> Trace:
        """Return the trace. It has the final text and graphs only if the module `is_valid`."""
        trace, parts = self._trace, self._options.traces
        if "modules" in parts:
            trace.module = trace.changes[-1].after if trace.changes else self._data
        with suppress(UnsupportedModuleError):
            if "texts" in parts and is_valid:
                self._mark(TRACER_PHASE)
                module = self._edited_module or self._format.decode(self._data)
                if not self._edited_module:
                    trace.text = self._disassemble(module)
                if "graphs" in parts:
                    trace.graphs = self._create_graphs(module)
        return trace

    def _encode(self, state: ModuleState) -> bytes:
        self._mark(TRACER_PHASE)
        return state.encode() if "modules" in self._options.traces else b""

    def _disassemble(self, module: Module) -> str:
        try:
            return self._get_disassembly(module).text() if "texts" in self._options.traces else ""
        except Exception as error:  # a pass can store any object in the IR
            return f"define void @unprintable() {{\n  ; {error}\n}}\n"

    def _create_graphs(self, module: Module) -> dict[str, list[Node]]:
        uniformity = Uniformity(module, self._options.facts.subgroup_sizes)
        graphs: dict[str, list[Node]] = {}
        for function in (function for function in module.functions if function.blocks):
            loops = uniformity.control(function).loops
            barrier_blocks = {barrier.block for barrier in function.find(gpu.Barrier)}
            graphs[function.name or f"function {len(graphs)}"] = [
                Node(
                    self._get_disassembly(module).name(block),
                    len(block.instructions),
                    "{}:{}".format(*block.place) if block.place else "",
                    int(uniformity.scope(block)),
                    int(uniformity.branch_scope(block)),
                    [loops.position[target] for target in block.successors],
                    block in barrier_blocks,
                )
                for block in loops.order
            ]
        return graphs


def format_diff(change: Change) -> list[str]:
    """Return the lines of a unified diff of the functions before and after `change`."""
    before, after = (
        get_function_text(text).splitlines() for text in (change.text_before, change.text_after)
    )
    labels = f"before {change.name}", f"after {change.name}"
    return list(difflib.unified_diff(before, after, *labels, lineterm=""))
