"""Calls the HLSL and Slang front ends in this process."""

import posixpath

from gpubuild.api import Request
from gpubuild.ir import codecs
from gpubuild.reflection import reflect
from gpubuild_plugins.frontends.dxc import Dxc
from gpubuild_plugins.frontends.slang import Slang

from support.shaders import get_statements, is_valid


def create_reader(files):
    def read(path):
        content = files.get(posixpath.normpath(path))
        return content.encode() if isinstance(content, str) else content

    return read


def create_request(path, **fields):
    defaults = {"language": path.rpartition(".")[2], "stage": None, "entry": "main"}
    defaults |= {"env": "vulkan1.2", "defines": (), "include": (), "args": ()}
    return Request(path, **defaults | {"embed_source": False, "optimize": True} | fields)


def compile_sources(files, front_end=None, **fields):
    """Compile the first of `files`, with the default front end of its extension."""
    path = next(iter(files))
    front_end = front_end or (Slang() if path.endswith(".slang") else Dxc())
    return front_end.compile(create_request(path, **fields), create_reader(files))


def compile_module(text, path="a.hlsl", front_end=None, **fields):
    compilation = compile_sources({path: text}, front_end, **fields)
    assert compilation.module, compilation.diagnostics
    return is_valid(compilation.module)


def reflect_module(module):
    return reflect(codecs.read("spirv", module))


def get_bindings(module):
    """Return the set and binding of each resource, by name."""
    (entry_point,) = reflect_module(module).entry_points
    return {binding.name: (binding.set, binding.binding) for binding in entry_point.bindings}


def get_output_locations(module):
    """Return the location of each stage output, in declaration order."""
    statements = get_statements(module)
    outputs = [words[1] for name, words in statements if name == "Variable" and words[2] == 3]
    locations = {w[0]: w[2] for name, w in statements if name == "Decorate" and w[1] == 30}
    return [locations[output] for output in outputs if output in locations]
