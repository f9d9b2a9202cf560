"""Calls the front end and the codec in this process, where a test needs many small modules."""

import posixpath

from gpubuild.api import Request
from gpubuild.ir.spirv import binary, grammar
from gpubuild.ir.spirv.writer import write
from gpubuild_plugins.frontends.glsl import Glsl
from gpubuild_plugins.toolchain import glslang


def compile_files(files, path="a.frag", **changes):
    def read(name):
        content = files.get(posixpath.normpath(name))
        return content.encode() if isinstance(content, str) else content

    defaults = {"language": "glsl", "stage": None, "entry": "main", "env": "vulkan1.2"}
    defaults |= {"defines": (), "include": (), "args": (), "embed_source": False}
    return Glsl().compile(Request(path, **defaults | changes), read)


def compile_spirv(text, path="a.comp", optimize=False, **changes):
    compilation = compile_files({path: text}, path, **changes)
    assert compilation.module, compilation.diagnostics
    return (
        glslang.load_library().optimize(compilation.module)[0] if optimize else compilation.module
    )


def is_valid(module):
    assert glslang.load_library().validate(module) is None
    return module


def encode_module(module):
    return is_valid(write(module))


def get_statements(module):
    """Each instruction's name and operand words."""
    words = binary.decode_words(module)
    spans = binary.instructions(words)
    return [(grammar.OPCODES[op].name, words[start + 1 : end]) for op, start, end in spans]


def get_opcodes(module):
    return [name for name, _ in get_statements(module)]


def get_constants(module):
    """The first word of each numeric constant."""
    return {words[2] for name, words in get_statements(module) if name == "Constant"}
