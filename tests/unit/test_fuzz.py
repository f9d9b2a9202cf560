"""Corrupted input yields a result or a clear error, within a time and memory limit.

Each case is a seed, so failures are reproducible. FUZZ_SECONDS sets the duration per parser.
"""

import faulthandler
import itertools
import os
import random
import re
import time
import tracemalloc
from contextlib import suppress

import pytest

from gpubuild.api import Artifact, Facts, Request, ShaderError
from gpubuild.ir import Census, UnsupportedModuleError, codecs, gpu
from gpubuild.ir.analysis import Uniformity
from gpubuild.ir.spirv import assemble, decode_words, instructions, strip
from gpubuild_plugins.emitters.basic import LlvmText
from gpubuild_plugins.formats.llvm import LlvmTools, canonicalize
from gpubuild_plugins.formats.spirv import SpirvTools
from gpubuild_plugins.frontends.opencl import OpenCl
from gpubuild_plugins.frontends.precompiled import SpirvInput
from gpubuild_plugins.passes.divergent_barrier import DivergentBarrier
from gpubuild_plugins.passes.gate_similar_samples import GateSimilarSamples

from support.harness import REPOSITORY
from support.kernels import Kernel
from support.shaders import compile_files, compile_spirv

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
MAX_SECONDS, MAX_BYTES = 20, 256 << 20
EXAMPLES = REPOSITORY / "examples/passes"


def fuzz(attempt, min_count):
    """`attempt` takes a random generator, and returns True if its input passed validation."""
    end, valid_count = time.monotonic() + SECONDS, 0
    for seed in itertools.count():
        if seed >= min_count and time.monotonic() > end:
            break
        start = time.process_time()
        if seed % 16 == 0:  # tracing is slow, so only a sample is traced
            tracemalloc.start()
        try:
            with suppress(ShaderError, UnsupportedModuleError):
                valid_count += bool(attempt(random.Random(seed)))
            assert tracemalloc.get_traced_memory()[1] < MAX_BYTES
            assert time.process_time() - start < MAX_SECONDS
        except Exception as error:
            raise AssertionError(f"with seed {seed}") from error
        finally:
            tracemalloc.stop()
    print(f"{seed} inputs, of which {valid_count} were valid")
    assert valid_count > seed // 50


def mutate(random, items, extras):
    items = list(items)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        target, source = random.randrange(len(items)), random.randrange(len(items))
        items[target : target + 1] = random.choice(
            [
                [],
                [items[source]],
                [random.choice(extras)],
                items[target : target + 3] * 2 or extras[:1],
            ]
        )
    return items


def create_request(path, language):
    return Request(path, language, None, "main", "vulkan1.2", (), (), (), False)


def analyze_and_encode(format, raw):
    census = Census(format, raw)
    for shader_pass in GateSimilarSamples(), DivergentBarrier():
        shader_pass.could_apply(census)
    census.count(gpu.Sample, gpu.Barrier)
    module = codecs.read(format, raw)
    uniformity = Uniformity(module, [16])
    for function in module.functions:
        for instruction in function.instructions:
            uniformity.scope(instruction)
    return codecs.write(format, module)


def test_spirv():
    texts = {
        path.name: path.read_text()
        for path in EXAMPLES.iterdir()
        if path.suffix in (".comp", ".frag")
    }
    texts["k.comp"] = Kernel(3, 8).glsl()
    seeds = [
        compile_spirv(texts[name], name, optimize)
        for name in sorted(texts)
        for optimize in (False, True)
    ]

    def attempt(random):
        words = decode_words(random.choice(seeds))
        if random.random() < 0.5:
            words = mutate(random, words, [0, 1, 2, 3, 32, 0xFFFF, 0x10000, 0xFFFFFFFF])
        else:
            statements = [words[start:end] for _, start, end in instructions(words)]
            words = [*words[:5], *itertools.chain(*mutate(random, statements, [[1 << 16]]))]
        raw = (
            SpirvInput().compile(create_request("a.spv", "spirv"), lambda _: assemble(words)).module
        )
        assert SpirvTools().validate(strip(analyze_and_encode("spirv", raw), "none")) is None
        return LlvmText().emit(Artifact("spirv", raw, "", Facts()))

    fuzz(attempt, 400)


@pytest.fixture
def llvm_seeds(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    kernel = OpenCl().compile(
        create_request("rectify.cl", "opencl"), lambda name: (EXAMPLES / name).read_bytes()
    )
    modules = [kernel.module, LlvmTools().optimize(kernel.module)]
    return [*modules, *(path.read_bytes() for path in sorted(EXAMPLES.glob("*.ll")))]


def crashes_llvm(text):
    """Return True if LLVM's verifier crashes on `text`. A build reports that as an error."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    try:
        faulthandler.disable()
        canonicalize(text)
    finally:
        os._exit(0)


def test_llvm_text(llvm_seeds):
    extras = "i1 i128 half bfloat ptr undef poison null zeroinitializer -1 "
    extras += " 0x7FF0000000000001 volatile nsw"
    extras = [*extras.encode().split(), b'%"a \\22 , b"', b"<2 x ptr>", b"{ i32, [0 x i8] }", b"@k"]

    def attempt(random):
        text = random.choice(llvm_seeds)
        if random.random() < 0.5:  # a global token replacement often stays valid
            word = random.choice(re.findall(rb"%\w+|\bi\d+|float|ptr|(?<= )\d+\b", text))
            text = re.sub(
                re.escape(word) + rb"\b",
                lambda _: extras[len(text) * ord(word[-1:]) % len(extras)],
                text,
            )
        else:
            text = b"".join(mutate(random, re.findall(rb"[%@!]?[\w.]+ ?|\W", text), extras))
        if SECONDS and crashes_llvm(text):
            return False
        raw = canonicalize(text)
        assert canonicalize(analyze_and_encode("llvm", raw)) == canonicalize(raw)
        return True

    fuzz(attempt, 400)


def test_include_splicing():
    names = ["a.frag", "b.h", "sub/c.h"]
    lines = [
        *(f'#include "{name}"' for name in [*names, "../b.h", "c.h", "missing.h", "", "."]),
        "#include <b.h>", "#include", "#ifndef B", "#define B", "#if 0", "#if 1", "#else", "#endif",
        "#elif B", "#undef B", "#line 7", '#line 2 "x"', "/*", "*/", "// \\", "\\", "#", "\r",
        "#version 450", "#pragma shader_stage(vertex)", "#pragma once", "#error no", "\0", '"',
        "\ufeff",
    ]  # fmt: skip
    files = {
        "a.frag": '#version 450\n#include "b.h"\n#include "sub/c.h"\nvoid main() {}',
        "b.h": '#ifndef B\n#define B\n#include "sub/c.h"\nconst int b = 1;\n#endif',
        "sub/c.h": '#ifndef C\n#define C\n#include "../b.h"\n#endif',
    }

    def attempt(random):
        corrupted = dict(files)
        for name in random.sample(names, random.randint(1, 2)):
            corrupted[name] = "\n".join(mutate(random, files[name].split("\n"), lines))
        result = compile_files(corrupted, include=(".",))
        errors = [
            diagnostic.message
            for diagnostic in result.diagnostics
            if diagnostic.severity == "error"
        ]
        assert bool(errors) == (result.module is None)
        assert not any("gpubuild_probe" in error for error in errors)
        return result.module

    fuzz(attempt, 200)
