"""The output format `dxil`: a container for Direct3D 12.

From HLSL it is DXC's own output. From another language, SPIRV-Cross translates the module to HLSL
for DXC.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from gpubuild.api import ApiBinding, Artifact, Emitter, JobInfo, Request, ShaderError, hookimpl
from gpubuild.ir.spirv import Op, decode_words, enums, instructions

from ..toolchain import dxc_arguments

_DIGEST = slice(4, 20)  # in the container's header; zero until a validator signs the container
# A row of the disassembly's "Resource Bindings" table: name, type, format, dimension, id, register.
_RESOURCE_ROW = r"(?m)^; (\S*) +\w+ +\S+ +\S+ +[A-Z]+\d+ *c?([bstu])(\d+)(?:,space(\d+))?"
_16_BIT_CAPABILITIES = {
    enums.Capability.Float16, enums.Capability.Int16, enums.Capability.StorageBuffer16BitAccess,
    enums.Capability.UniformAndStorageBuffer16BitAccess, enums.Capability.StoragePushConstant16,
    enums.Capability.StorageInputOutput16,
}  # fmt: skip


@dataclass(frozen=True)
class Dxil(Emitter):
    """A DXIL container, through DXC."""

    name = "dxil"
    formats = ("dxil", "spirv")
    uses_line_numbers = False

    args: tuple[str, ...] = ()
    """DXC options for this format only, such as `-Qstrip_reflect`."""

    def __post_init__(self) -> None:
        dxc_arguments.check_args(self.args, for_dxil=True)

    def get_compiler_args(self) -> tuple[str, ...]:
        return self.args

    def tools_for(self, format: str) -> Iterable[str]:
        from ..toolchain import dxc_library, spirv_cross

        translator_paths = spirv_cross.get_search_paths() if format == "spirv" else ()
        return [*dxc_library.get_tool_paths(), *translator_paths]

    def diagnose(self) -> str:
        from ..toolchain.dxc_library import load_library

        container = compile_hlsl("void main() {}", JobInfo(stage="fragment"), ())
        return load_library().path + ("" if _is_signed(container) else ", which does not sign DXIL")

    def emit(self, artifact: Artifact) -> bytes:
        container = artifact.module if artifact.format == "dxil" else self._translate(artifact)
        if not _is_signed(container):
            artifact.warning(
                "the DXIL container is unsigned, so Direct3D rejects it: put the dxil library of "
                "your DXC release beside its dxcompiler library"
            )
        registers = _list_registers(container)
        if artifact.format == "spirv":
            registers = _add_vulkan_bindings(registers, artifact)
        artifact.api_bindings.extend(registers)
        return container

    def _translate(self, artifact: Artifact) -> bytes:
        from ..toolchain.spirv_cross import translate_to_hlsl

        words = decode_words(artifact.module)
        capabilities = {
            words[start + 1] for op, start, _ in instructions(words) if op == Op.Capability
        }
        has_16_bit_types = not capabilities.isdisjoint(_16_BIT_CAPABILITIES)
        shader_model = artifact.job.shader_model or dxc_arguments.DEFAULT_SHADER_MODEL
        model_number = 60 + min(int(shader_model[2:]), 9)
        text = translate_to_hlsl(artifact.module, model_number, has_16_bit_types).decode()
        # Older releases of SPIRV-Cross use operators that HLSL 2021 removed.
        args = ["-HV", "2018", *["-enable-16bit-types"] * has_16_bit_types, *self.args]
        return compile_hlsl(text, artifact.job, tuple(args))


def compile_hlsl(text: str, job: JobInfo, args: tuple[str, ...]) -> bytes:
    """Return the container for generated HLSL `text`, whose entry point is `main`."""
    from ..toolchain.compiler_log import parse_log
    from ..toolchain.dxc_library import load_library

    request = Request(
        "generated.hlsl", "hlsl", job.stage, "main", "", (), (), args, embed_source=False,
        optimize=job.optimize, shader_model=job.shader_model, direct_format="dxil", debug=job.debug,
    )  # fmt: skip
    arguments = [request.path, *dxc_arguments.create_arguments(request, job.stage)]
    container, log = load_library().run(text, arguments, lambda _: None)
    if container is None:
        errors = (d.message for d in parse_log(log, "") if d.severity == "error")
        raise ShaderError(f"DXC rejects the HLSL translation: {next(errors, log.strip())}")
    return container


def _is_signed(container: bytes) -> bool:
    return any(container[_DIGEST])


def _list_registers(container: bytes) -> Iterator[ApiBinding]:
    from ..toolchain.dxc_library import load_library

    table = load_library().disassemble(container).partition("; Resource Bindings:")[2]
    for name, kind, index, space in re.findall(_RESOURCE_ROW, table.partition("\ntarget ")[0]):
        yield ApiBinding(None, None, kind, int(index), int(space or 0), name)


def _add_vulkan_bindings(
    registers: Iterable[ApiBinding], artifact: Artifact
) -> Iterator[ApiBinding]:
    """A register's space is its set and its number its binding, except for push constants."""
    bindings = {
        (binding.set, binding.binding, binding.descriptor_type == "uniform_buffer"): binding
        for entry_point in artifact.reflect().entry_points
        for binding in entry_point.bindings
    }
    for register in registers:
        if binding := bindings.get((register.space or 0, register.index, register.kind == "b")):
            yield replace(register, set=binding.set, binding=binding.binding, name=binding.name)
        else:
            yield replace(register, name="")


@hookimpl
def gpubuild_emitters() -> list[Emitter]:
    return [Dxil()]
