"""Discards cleared pixels in a multisample resolve shader.

A multisample surface has a control word for each pixel, and one value of it means "cleared". If the
destination of the resolve already holds the clear color, such a pixel needs no work.
"""

from dataclasses import dataclass
from typing import Literal

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import VOID, Builder, Constant, Instruction, Module, Value, gpu

CLEARED_CONTROL_WORDS = {2: 0x3, 4: 0xFF, 8: -1, 16: -1}


@dataclass(frozen=True)
class MsaaInsertDiscard(Pass):
    """In a resolve shader, discard the pixels that are still cleared."""

    name = "msaa-insert-discard"
    uses_line_numbers = False
    after = ("divergent-barrier",)
    changes_results = True
    samples: Literal[2, 4, 8, 16]

    def run_on_module(self, module: Module, context: Context) -> None:
        from gpubuild.ir.analysis import Dominators
        from gpubuild.ir.llvm import GENISA, intrinsic

        if not module.find(gpu.MultisampleLoad):
            for anchor in [*module.find("spirv.ImageFetch"), *module.functions][:1]:
                reason = "only GenISA can read the control word, and the module has no ldmsptr"
                context.remark(anchor, f"added no discard: {reason}")
        for function in (f for f in module.functions if f.find(gpu.MultisampleLoad)):
            instructions = (i for block in Dominators(function).order for i in block.instructions)
            load = next((i for i in instructions if isinstance(i, gpu.MultisampleLoad)), None)
            if load is None:
                continue
            if not has_matching_control_word(load):
                reason = "the control words do not come from one ldmcsptr of the same texture"
                context.remark(load, f"added no discard: {reason}")
                continue
            builder = Builder.before(load)
            word = load.low_word
            if self.samples == 16:
                word = builder.binary("and", word, load.high_word)
            intrinsic(
                builder,
                GENISA + "discard",
                VOID,
                builder.compare(word, "==", CLEARED_CONTROL_WORDS[self.samples]),
            )
            context.remark(load, "discards the pixel if it is still cleared")


def has_matching_control_word(load: gpu.MultisampleLoad) -> bool:
    control_load = find_source_vector(load.low_word, 0)
    if (
        not isinstance(control_load, gpu.ControlWordLoad)
        or find_source_vector(load.high_word, 1) is not control_load
    ):
        return False
    a, b = control_load.texture, load.texture
    return a is b or bool(a.llvm and (a.type, a.llvm) == (b.type, b.llvm))  # or equal constants


def find_source_vector(word: Value, index: int) -> Value | None:
    """Return the vector whose element `index` is `word`, if `word` is such an extraction."""
    match word:
        case Instruction(op="extractelement", operands=[words, Constant(bits=n)]) if n == index:
            return words
    return None


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [MsaaInsertDiscard]
