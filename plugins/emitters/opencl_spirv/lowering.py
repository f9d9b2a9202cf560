"""Rewrites or refuses everything in a module that LLVM's SPIR-V back end would mistranslate."""

import re
from functools import cache

from gpubuild import ir
from gpubuild.api import ShaderError
from gpubuild.ir.llvm import demangle
from gpubuild.ir.spirv import Op, decode_string, decode_words, enums, instructions

from . import builtins, intrinsics, synchronization
from .calls import BuiltinCall, Lowering
from .integers import legalize_integers
from .placeholders import Placeholders

_LOWERINGS = builtins.LOWERINGS | intrinsics.LOWERINGS | synchronization.LOWERINGS
# A superset of the modules that need lowering. The others are not read into the IR.
_NEEDS_LOWERING = re.compile(
    rb"@_Z\d+(?:all|any|dot(?:Dv4_[ch]|_)|convert_|get_image_channel|(?:read|write)_imageh|ldexp"
    rb"|async_work_group|v(?:load|store)(?:a_half3|.*@)|intel_sub_group_(?:br|re|sc)|get_fence"
    rb"|get_image_dim14ocl_image3d"
    rb"|atom(?:ic)?_(?!add|sub|and|or|xor|cmpxchg)|\w*mem_fence|sub_group_barrier"
    rb"|work_group_barrierj12|\w*barrierj\(i32 [a-z ]*%)"
    rb"|icmp \w+ ptr|\.with\.overflow|llvm\.(?:canonicalize|bitreverse)|@printf\("
)
_ILLEGAL_INTEGER = re.compile(rb"[ (]i(?!(?:1|8|16|32|64)\b)\d+[ ,>\n]")
_IMPORT_LINKAGE = 1
# For the built-ins that a later clang adds. Other imports are functions of the user's libraries.
_BUILTIN_PREFIX = re.compile(r"(atom|atomic|clock_read|convert|intel|sub_group|work_group)_")
# Patterns for the names, without `_Z` and its length, of the built-ins that are not supported.
_UNSUPPORTED = {
    r"read_image\w+?\d+ocl_image\w+11ocl_sampler(f{2,}|(Dv\d_)f(f|S\d?_|Dv)\w*)"
    r"|write_image\w+?\d+ocl_image\w+_[wr][ow](Dv\d_)?ii\w+": "mipmapped image access",
    r"get_image_(width|height|dim|array_size)\w+msaa\w+": "the size of a multisample image",
    r"(amd|arm)_\w+": "AMD's and Arm's extensions",
    r"intel_sub_group_(avc|ime)_\w+": "video motion estimation",
    r"(get_default_queue|ndrange_\dD|enqueue_marker|(retain|release|create_user|is_valid)_event"
    r"|set_user_event|capture_event|__enqueue_kernel|__get_kernel_)\w*": "device-side enqueue",
    r"(is_valid_reserve_id|__(\w+_)?(read|write)_pipe|__get_pipe_)\w*": "pipes",
}


def lower_module(module: bytes, placeholders: Placeholders) -> bytes:
    """Return the LLVM text `module` in a form that the back end translates correctly.

    Raise `ShaderError` if it calls an unsupported built-in.
    """
    for symbol in re.findall(r"(?m)^declare [^@]*@(_[Z_]\w+)", module.decode(errors="replace")):
        name, parameters = demangle(symbol)
        for pattern, feature in _UNSUPPORTED.items():
            if re.fullmatch(pattern, name + parameters or symbol):
                name = name or symbol.strip("_")
                raise ShaderError(f"OpenCL SPIR-V output does not support {feature} ({name})")
    has_illegal_integer = _ILLEGAL_INTEGER.search(module)
    if not (has_illegal_integer or _NEEDS_LOWERING.search(module)):
        return module
    decoded = ir.codecs.read("llvm", module)
    for function in decoded.functions:
        if has_illegal_integer and function.blocks:
            legalize_integers(function)
        for instruction in function.find("call", "icmp"):
            builder = ir.Builder.before(instruction)
            callee = instruction.callee if isinstance(instruction.callee, str) else ""
            name, parameters = demangle(callee) if callee.startswith("_Z") else (callee, "")
            if instruction.op == "icmp":
                _lower_pointer_comparison(builder, instruction)
            elif lower := _find_lowering(name):
                call = BuiltinCall(builder, instruction, name, parameters, placeholders)
                if replacement := lower(call):
                    instruction.replace_with(replacement)
    return ir.codecs.write("llvm", decoded)


def check_imports(module: bytes) -> None:
    """Raise `ShaderError` if the SPIR-V `module` imports a built-in, which no driver must link."""
    words = decode_words(module)
    for opcode, start, end in instructions(words):
        if opcode == Op.Decorate and words[start + 2] == enums.Decoration.LinkageAttributes:
            name, _ = demangle(decode_string(words[start + 3 : end]))
            if words[end - 1] == _IMPORT_LINKAGE and _BUILTIN_PREFIX.match(name):
                raise ShaderError(f"OpenCL SPIR-V output does not support the built-in {name}")


@cache
def _find_lowering(name: str) -> Lowering | None:
    return next((f for pattern, f in _LOWERINGS.items() if re.fullmatch(pattern, name)), None)


def _lower_pointer_comparison(builder: ir.Builder, comparison: ir.Instruction) -> None:
    """OpPtrEqual needs a recent ocloc, and equal pointee types that the back end cannot ensure."""
    if isinstance(comparison.operands[0].type, ir.PointerType):
        address = ir.int_type(64, True)
        comparison.operands = [builder.cast("ptrtoint", p, address) for p in comparison.operands]
