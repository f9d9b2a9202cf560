"""Generates a kernel for each built-in in clang's OpenCL header, and summarizes its SPIR-V."""

import contextlib
import itertools
import re
import subprocess
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gpubuild.api import Request
from gpubuild_plugins.formats.llvm import LlvmTools
from gpubuild_plugins.frontends.opencl import OpenCl

CLANG = ["clang-15", "-x", "cl", "-target", "spir64"]
PREAMBLE = "".join(
    f"#pragma OPENCL EXTENSION {extension} : enable\n"
    for extension in ("cl_khr_fp16", "cl_khr_gl_msaa_sharing", "cl_khr_3d_image_writes")
)
# A parameter of one of these types receives each constant in turn.
ENUMERATIONS = {
    "memory_order": [
        f"memory_order_{name}" for name in ("relaxed", "acquire", "release", "acq_rel", "seq_cst")
    ],
    "memory_scope": [
        f"memory_scope_{name}" for name in ("work_group", "device", "all_svm_devices", "sub_group")
    ],
    "cl_mem_fence_flags": ["1", "2", "3", "4", "0"],
}
_DECLARATION = re.compile(r"FunctionDecl .*? (\w+) '([^(']*)\(([^']*)\)[^']*'")
_IGNORED_OPCODES = {"Label", "Return", "FunctionEnd", "LifetimeStart", "LifetimeStop", "Branch"}
_IGNORED_OPCODES |= {"BranchConditional"}


class Builtin(NamedTuple):
    name: str
    result: str
    parameters: tuple[str, ...]


class Call(NamedTuple):
    """A call of one overload. `constants` maps the index of a parameter to its argument."""

    builtin: Builtin
    constants: dict[int, str]

    def __str__(self):
        arguments = (self.constants.get(n, type) for n, type in enumerate(self.builtin.parameters))
        return f"{self.builtin.name}({', '.join(arguments)})"

    def format_kernel(self, name):
        parameters, variables, arguments = [], [], []
        if self.builtin.result != "void":
            parameters.append(f"global {self.builtin.result.replace('bool', 'char')} *out")
        for index, type in enumerate(self.builtin.parameters):
            argument = self.constants.get(index, f"a{index}")
            if index in self.constants:
                pass
            elif type.endswith("*") and "__private" in type:
                variables.append(f"{type[:-1]} {argument};")
                argument = f"&{argument}"
            else:
                host_type = re.sub(r"\b(size|ptrdiff|u?intptr)_t", "ulong", type)
                parameters.append(f"{host_type.replace('__generic', '__global')} {argument}")
                argument = (
                    f"({type}){argument}"
                    if re.search(r"generic|_t( \*)?$", type)
                    and "image" not in type
                    and type != "sampler_t"
                    else argument
                )
            arguments.append(argument)
        call = f"{'*out = ' * (self.builtin.result != 'void')}{self.builtin.name}"
        body = f"{''.join(variables)} {call}({', '.join(arguments)});"
        return f"kernel void {name}({', '.join(parameters)}) {{ {body} }}\n"


@cache
def list_builtins(standard):
    """Return the overloads of each built-in that opencl-c.h declares for `standard`."""
    options = [f"-cl-std={standard}", "-cl-no-stdinc", "-fsyntax-only", "-Xclang", "-ast-dump", "-"]
    tree = subprocess.run(
        [*CLANG, *options], input="#include <opencl-c.h>", capture_output=True, text=True
    ).stdout
    builtins = defaultdict(dict)
    for name, result, parameters in _DECLARATION.findall(tree):
        types = (re.sub(r"^__private (?!.*\*)|__private$", "", p) for p in parameters.split(", "))
        types = tuple(type for type in types if type not in ("void", ""))
        builtins[name][Builtin(name, result.strip(), types)] = None
    return {name: list(overloads) for name, overloads in builtins.items()}


def list_calls(builtin, every_constant=False):
    """Return calls of `builtin`, with the first or every valid combination of constants."""
    choices = {n: ENUMERATIONS[t] for n, t in enumerate(builtin.parameters) if t in ENUMERATIONS}
    if "clustered" in builtin.name or builtin.name == "sub_group_non_uniform_broadcast":
        choices[len(builtin.parameters) - 1] = ["4u"]
    if re.fullmatch(r"get_(global|local|group|num|enqueued_local)_\w+", builtin.name):
        choices |= dict.fromkeys(range(len(builtin.parameters)), ("0u", "2u"))
    combinations = itertools.product(*choices.values())
    calls = (Call(builtin, dict(zip(choices, values, strict=True))) for values in combinations)
    return list(itertools.islice(filter(_has_valid_order, calls), None if every_constant else 1))


def _has_valid_order(call):
    orders = [value for value in call.constants.values() if value.startswith("memory_order")]
    is_load = "load" in call.builtin.name or len(orders) == 2
    is_store = re.search("store|clear", call.builtin.name)
    invalid = "release|acq_rel" if is_load else "acquire|acq_rel" if is_store else "$^"
    if len(orders) == 2 and orders[1] not in ("memory_order_relaxed", orders[0]):
        return False  # the order on failure may not be the stronger one
    return not (orders and re.search(invalid, orders[-1]))


def compile_opencl(source, *options, optimize=True):
    """Return gpubuild's LLVM text for OpenCL C `source`, compiled in this process."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("a.cl").write_text(source)
        request = Request("a.cl", "opencl", None, "main", "vulkan1.2", (), (), options, False)
        result = OpenCl().compile(request, {"a.cl": source.encode()}.get)
    assert result.module, result.diagnostics
    return LlvmTools().optimize(result.module) if optimize else result.module


def translate_with_khronos(source, *options):
    """Return the SPIR-V that the Khronos translator generates for OpenCL C `source`."""
    command = [*CLANG, "-c", "-emit-llvm", "-O2", "-w", *options, "-o", "-", "-"]
    bitcode = subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout
    command = ["llvm-spirv-15", "--spirv-ext=+all", "-o", "-", "-"]
    return subprocess.run(command, input=bitcode, capture_output=True, check=True).stdout


def summarize_kernels(module):
    """Return each kernel's effects as expressions that do not depend on ids or pointer casts."""
    text = subprocess.run(
        ["spirv-dis", "--raw-id", "--no-header"], input=module, capture_output=True, check=True
    ).stdout.decode()
    expressions, names, decorations = {}, {}, defaultdict(list)
    kernels, effects, parameter_count = {}, {}, 0
    for result, opcode, rest in re.findall(r"^ *(?:(%\d+) = )?Op(\w+)(.*)", text, re.M):
        words = rest.split()
        operands = [expressions.get(word, word) for word in words]
        expression = f"{opcode}({' '.join(operands + sorted(decorations[result]))})"
        match opcode:
            case "Name":
                names[words[0]] = words[1].strip('"')
            case "Decorate" if words[1] in ("BuiltIn", "FPRoundingMode", "SaturatedConversion"):
                decorations[words[0]].append(words[-1])
            case "Function":
                expression = names.get(result, "")
                effects, parameter_count = {}, 0
                if expression:
                    kernels[expression] = effects
            case "FunctionParameter":
                expression, parameter_count = f"a{parameter_count}", parameter_count + 1
            case "TypeInt" | "TypeFloat":
                expression = opcode[4].lower() + words[0]
            case "TypeVector":
                expression = "x".join(operands)
            case "TypePointer":
                expression = "pointer"
            case "Constant":
                expression = words[1].replace("0x0p+0", "0")
            case "ConstantNull":
                expression = "0"
            case "ConstantComposite" | "CompositeConstruct" if len(set(operands[1:])) == 1:
                expression = operands[1]
            case "VectorShuffle" if set(words[3:]) == {"0"}:
                expression = re.sub(r"^CompositeInsert\(\S+ (\S+) Undef.*", r"\1", operands[1])
            case "VectorShuffle":
                expression = f"{opcode}({operands[1]} {' '.join(words[3:])})"
            case "ExtInstImport":
                expression = ""
            case "Variable":
                expression = "".join(decorations[result]) or "variable"
            case "Bitcast" | "PtrCastToGeneric" if operands[0] == "pointer":
                expression = operands[1]
            case "Load" | "Store":
                expression = f"{opcode}({' '.join(operands[:2])})"
        if result:
            expressions[result] = expression
        has_effect = not result or re.match("Atomic|ExtInst$|FunctionCall", opcode)
        if has_effect and opcode not in _IGNORED_OPCODES:
            effects[expression] = None
    return {
        name: "; ".join(e for e in effects if not any(e in other != e for other in effects))
        for name, effects in kernels.items()
    }
