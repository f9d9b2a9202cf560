"""Helpers for the GLSL front end's tests, which use glslc as the reference."""

import posixpath
import struct
import subprocess

from gpubuild.api import Request

from support.shaders import compile_files, get_statements


def get_float_bits(value):
    return struct.unpack("I", struct.pack("f", value))[0]


def add_guard(name, text):
    return f"#ifndef {name}\n#define {name}\n{text}\n#endif\n"


def create_request(path="a.frag", **changes):
    fields = {"language": "glsl", "stage": None, "entry": "main", "env": "vulkan1.2"}
    fields |= {"defines": (), "include": (), "args": (), "embed_source": False}
    return Request(path, **fields | changes)


def create_reader(files):
    def read(name):
        content = files.get(posixpath.normpath(name))
        return content.encode() if isinstance(content, str) else content

    return read


def format_diagnostics(files, path="a.frag", **changes):
    diagnostics = compile_files(files, path, **changes).diagnostics
    return [f"{d.file}:{d.line}: {d.severity}: {d.message}" for d in diagnostics]


def run_glslc(directory, files, *options):
    """Return glslc's module for a.frag, or None, and its log."""
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
    command = ["glslc", "--target-env=vulkan1.2", *options, "a.frag", "-o", "-"]
    result = subprocess.run(command, cwd=directory, capture_output=True, timeout=60)
    return None if result.returncode else result.stdout, result.stderr.decode()


def get_addends(module):
    """Return the constant operand of each floating-point addition, in order."""
    statements = get_statements(module)
    values = {words[1]: words[2] for name, words in statements if name == "Constant"}
    return [values[words[3]] for name, words in statements if name == "FAdd"]
