"""Finds workgroup barriers that only some work-items reach, and makes them well defined.

Such a barrier is undefined: it works on some hardware, and hangs or corrupts data on other
hardware. After the fix, a barrier completes when every work-item of the workgroup is waiting at
some barrier or has finished.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Census, EntryPoint, Function, Instruction, Module, Scope, gpu

if TYPE_CHECKING:
    from gpubuild.ir.analysis import Uniformity

# Vulkan's minimum and the common device limits. A shader may be sized to fill one exactly.
SHARED_MEMORY_LIMITS_KB = (16, 32, 48, 64)
SHARED_MEMORY_MARGIN = 64  # bytes, for the added words and the driver's alignment


@dataclass(frozen=True)
class DivergentBarrier(Pass):
    """Find the barriers that only some work-items reach, and make them well defined."""

    name = "divergent-barrier"
    uses_line_numbers = False
    triggers = (gpu.Barrier,)
    needs_ssa = True
    action: Literal["fix", "warn", "error"] = "fix"
    assume_shared_memory: bool = False

    def could_apply(self, census: Census) -> bool:
        from gpubuild.ir.spirv import barriers_may_diverge

        return census.format != "spirv" or barriers_may_diverge(census.raw)

    def run_on_module(self, module: Module, context: Context) -> None:
        from gpubuild.ir.analysis import Uniformity

        uniformity = Uniformity(module, context.facts.subgroup_sizes)
        # Entry points may share functions, so all are analyzed before any is edited.
        analyzed = []
        for entry in {entry.function: entry for entry in module.entry_points}.values():
            barriers = find_workgroup_barriers(entry.function)
            analyzed.append((entry, barriers, group_by_branch(barriers, uniformity)))
        for entry, barriers, groups in analyzed:
            if not groups:
                continue
            report, suffix = (context.error if self.action == "error" else context.warning), ""
            if self.action == "fix":
                from .fix import fix_barriers

                reason, change = find_unsupported_feature(entry, barriers), None
                if not reason:
                    reason = self._check_shared_memory(entry.function, context)
                    change = fix_barriers(entry.function, barriers, uniformity, not reason)
                report = context.remark if change else report
                suffix = f"; {change}" if change else f"; not fixed, because {reason}"
            launch = module.semantics.launch(entry.function)
            if entry.model == "Kernel" and launch and not any(launch.size):
                suffix += " (if the workgroup size prevents this, add reqd_work_group_size)"
            for branch, (first, *others) in groups.items():
                subject = "this barrier" + (f" and {len(others)} more" if others else "")
                notes = [(branch, "this branch varies between work-items")] if branch else []
                notes += [(other, "the branch also controls this barrier") for other in others]
                report(first, f"only some work-items may reach {subject}{suffix}", notes)

    def _check_shared_memory(self, function: Function, context: Context) -> str | None:
        """Return the reason why `function` cannot use more shared memory, or None if it can."""
        from .state_machine import SHARED_BYTES

        fixed_size, is_explicit = function.module.semantics.shared_memory(function)
        size = function.module.semantics.get_default_shared_size(function)
        limits_kb = (*SHARED_MEMORY_LIMITS_KB, context.facts.shared_memory_kb)
        limits = [1024 * kb for kb in limits_kb if kb]
        limits += filter(None, [context.facts.max_shared_memory_bytes])
        requirement = f"the fix needs {SHARED_BYTES} more bytes of shared memory"
        if is_explicit and fixed_size is None:  # no offset is known to be unused
            return f"{requirement}, which is laid out explicitly with a specialization constant"
        if is_explicit:
            reason = "which is laid out explicitly"
        elif filled := [n for n in limits if size and n - SHARED_MEMORY_MARGIN < size <= n]:
            reason = f"and {size} bytes of a likely {filled[0]} are in use"
        else:
            return None
        hint = "if they fit, set assume_shared_memory = true"
        return None if self.assume_shared_memory else f"{requirement}, {reason} ({hint})"


def find_workgroup_barriers(entry: Function) -> list[Instruction]:
    """Return the workgroup barriers in `entry` and in every function that it calls."""
    functions = [entry]
    for function in functions:
        callees = dict.fromkeys(call.callee for call in function.find("call"))
        functions += [f for f in callees if isinstance(f, Function) and f not in functions]
    barriers = (barrier for function in functions for barrier in function.find(gpu.Barrier))
    return list(filter(entry.module.semantics.waits_for_group, barriers))


def group_by_branch(
    barriers: list[Instruction], uniformity: Uniformity
) -> dict[Instruction | None, list[Instruction]]:
    """Return the divergent `barriers` for each branch that causes divergence.

    Branches and barriers that share a source line, such as inlined copies, count once.
    """
    branches: dict[Hashable, Instruction | None] = {}
    groups = defaultdict[Instruction | None, dict[Hashable, Instruction]](dict)
    for barrier in barriers:
        if uniformity.scope(barrier.block) < Scope.WORKGROUP:
            branch = uniformity.cause(barrier.block)
            branch = branches.setdefault(_get_line(branch), branch)
            groups[branch].setdefault(_get_line(barrier), barrier)
    return {branch: list(group.values()) for branch, group in groups.items()}


def _get_line(instruction: Instruction | None) -> Hashable:
    location = instruction and instruction.place
    return (location.file, location.line) if location else instruction


def find_unsupported_feature(entry: EntryPoint, barriers: list[Instruction]) -> str | None:
    """Return the reason why neither fix applies to `entry`, or None if one does."""
    if entry.model not in ("GLCompute", "Kernel"):
        return "only a compute shader can be fixed"
    if any(barrier.block.function is not entry.function for barrier in barriers):
        return "a function that has a barrier cannot be inlined"
    if any(block.terminator.op == "call" for block in entry.function.blocks):
        return "the shader can abort"
    return None


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [DivergentBarrier]
