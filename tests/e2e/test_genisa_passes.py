"""The passes on GenISA, run through a JIT against models of the intrinsics."""

import itertools
import math
import re

import numpy as np
import pytest

from support.jit import Program
from support.shaders import get_opcodes

G, TEXTURE = "@llvm.genx.GenISA.", "ptr addrspace(131072) %texture"
RESOURCES = f"ptr addrspace(131072) null, {TEXTURE}, ptr addrspace(524288) null"
NO_OFFSETS = "i32 0, i32 0, i32 0"


def create_module(parameters, body, metadata=""):
    """Return a module whose function stores `%result` to `%out`, with its declarations."""
    calls = re.findall(rf"call (<.*?>|\w+) ({G}[\w.]+|@llvm\.\w+\.\w+)\((.*)\)", body)
    declarations = {
        name: f"declare {result} {name}({re.sub(r' [^ ,]+(?=,|$)', '', arguments)})\n"
        for result, name, arguments in calls
    }
    type = re.search(r"%result = (?:call|fadd) (<.*?>|\w+)", body)[1]
    text = f"define void @f(ptr %out, {TEXTURE}{parameters}) {{\n{body}\n"
    text += f"store {type} %result, ptr %out, align 4\nret void\n}}\n"
    return text + "".join(declarations.values()) + metadata


def transform(project, text, target="xe2", settings="", status=0):
    """Return the text after the passes of `target`, and their messages."""
    project.write({"a.ll": text}).configure(
        f'targets = ["{target}"]\noptimize = "none"\n{settings}\n[[shaders]]\nfiles = ["a.ll"]'
    )
    remarks = [diagnostic["message"] for diagnostic in project.build(status=status).diagnostics]
    return (project.out / target / "a.ll.ll").read_text(), remarks


def run(program, *arguments, type=np.float32, texture=1, **models):
    out = np.zeros(4, type)
    program.run("f", out, texture, *arguments, **models)
    return out.tolist()


PIXEL = f"i32 %x, i32 2, i32 0, i32 0, {TEXTURE}"
LOAD = f"call <4 x float> {G}ldmsptr.v4f32.p131072"
RESOLVE = create_module(
    ", i32 %x",
    f"""%words = call <2 x i32> {G}ldmcsptr.v2i32.i32.p131072({PIXEL}, {NO_OFFSETS})
    %low = extractelement <2 x i32> %words, i32 0
    %high = extractelement <2 x i32> %words, i32 1
    %a = {LOAD}(i32 0, i32 %low, i32 %high, {PIXEL}, i32 -3, i32 4, i32 0)
    %b = {LOAD}(i32 1, i32 %low, i32 %high, {PIXEL}, {NO_OFFSETS})
    %result = fadd <4 x float> %a, %b""",
)


@pytest.mark.parametrize(
    ("samples", "cleared"),
    [
        (2, [(3, 0), (3, -1)]),
        (4, [(255, 0), (255, -1)]),
        (8, [(-1, 0), (-1, -1)]),
        (16, [(-1, -1)]),
    ],
)
def test_msaa_insert_discard(project, samples, cleared):
    settings = f"passes.msaa-insert-discard = {{ enabled = true, samples = {samples} }}"
    program = Program(transform(project, RESOLVE, settings=settings)[0])
    for words in itertools.product([0, 3, 255, -1], [0, -1]):
        events = []
        run(
            program,
            7,
            ldmcsptr=lambda *_, words=words: words,
            ldmsptr=lambda *_, events=events: events.append("load") or 0,
            discard=lambda condition, events=events: events.append(bool(condition & 1)),
        )
        assert events == [words in cleared, "load", "load"]


def test_msaa_insert_discard_reports_why_it_added_nothing(project):
    settings = "passes.msaa-insert-discard = { enabled = true, samples = 4 }"
    for old, new in (
        (f"{TEXTURE}, i32 -3", "ptr addrspace(131072) null, i32 -3"),
        ("%words, i32 1", "%words, i32 0"),
    ):
        text, remarks = transform(project, RESOLVE.replace(old, new), settings=settings)
        assert "discard" not in text
        assert "one ldmcsptr of the same texture" in remarks[0]
    fragment = """#version 450
    layout(binding = 0) uniform sampler2DMS image; layout(location = 0) out vec4 color;
    void main() { color = texelFetch(image, ivec2(gl_FragCoord.xy), 0); }"""
    (project.root / "a.ll").unlink()
    (remark,) = project.write({"a.frag": fragment}).configure(settings).build().diagnostics
    assert (remark["line"], "only GenISA" in remark["message"]) == (3, True)
    assert (
        "samples"
        in project.configure(settings.replace(", samples = 4", "")).run("build", status=2).stderr
    )


def test_multisample_offsets(project):
    loads = []
    program = Program(transform(project, RESOLVE)[0])
    run(
        program,
        7,
        ldmcsptr=lambda *_: (5, 6),
        ldmsptr=lambda *operands: loads.append(operands) or 0,
    )
    assert loads == [(0, 5, 6, 4, 6, 0, 0, 1, 0, 0, 0), (1, 5, 6, 7, 2, 0, 0, 1, 0, 0, 0)]


def test_render_target_read(project):
    text = create_module(
        ", i32 %sample",
        f"%result = call <4 x float> {G}RenderTargetReadSampleFreq(i32 0, i32 %sample)",
    )
    assert not transform(project, text, "gen11")[1]
    program = Program(transform(project, text, "gen9")[0])
    for sample in range(8):
        models = {
            "DCL_SystemValue": {8: 0b01100101}.get,
            "RenderTargetReadSampleFreq": lambda *_: (2, 3, 4, 0.5),
        }
        assert run(program, sample, **models) == [2, 3, 4, 0.5 if sample in (0, 2, 5, 6) else 1]


def test_surface_state_read(project):
    text = create_module(
        "", f"%result = call <2 x i32> {G}readsurfacetypeandformat.p131072({TEXTURE})"
    )
    text, _ = transform(project, text, settings="passes.surface-state-read.enabled = true")
    assert "load i32, ptr addrspace(2)" in text
    for kind, format in (1, 0xC7), (7, 0x1FF), (4, 0):
        state = np.uint32([kind << 29 | 3 << 27 | format << 18 | 0x3FFFF, 0xFFFFFFFF])
        assert run(Program(text), texture=state, type=np.int32)[:2] == [kind, format]


SIZES = [(100, 37), (50, 18), (25, 9)]
LEADING = {
    "": [],
    "I": [],
    "C": ["ref"],
    "IC": ["ref"],
    "L": ["lod"],
    "B": ["bias"],
    "LC": ["ref", "lod"],
}
FORMS = {"PO": "", "IPO": "I", "POC": "C", "ICPO": "IC", "LPO": "L", "BPO": "B", "LCPO": "LC"}


def compute_texels(form, implicit_lod, leading, u, v, offsets):
    """Return the level, first column and first row that a gather reads, and its reference."""
    operands = dict(zip(LEADING[form], leading, strict=True))
    lod = operands.get(
        "lod", implicit_lod + operands.get("bias", 0) if form.startswith(("I", "B")) else 0
    )
    level = min(max(math.ceil(lod + 0.5) - 1, 0), len(SIZES) - 1)
    positions = (
        np.float32(c) * np.float32(size) - np.float32(0.5)
        for c, size in zip((u, v), SIZES[level], strict=True)
    )
    return (
        level,
        *(math.floor(p) + o for p, o in zip(positions, offsets, strict=True)),
        operands.get("ref", 0),
    )


@pytest.mark.parametrize("type", ["float", "half"])
@pytest.mark.parametrize("form", FORMS)
def test_gather_offsets(project, form, type):
    names = [*LEADING[FORMS[form]], "u", "v"]
    operands = "".join(f"{type} %{name}, " for name in names) + f"i32 %du, i32 %dv, {type} 2.0"
    call = (
        f"{G}gather4{form}ptr.v4f32.p131072({operands}, {RESOURCES}, i32 1, i32 -2, i32 0, i32 3)"
    )
    text = create_module(", " + operands.rpartition(", ")[0], f"%result = call <4 x float> {call}")
    assert ("moved" in transform(project, text, "gen9")[1][0]) == ("C" in form)
    text, _ = transform(project, text)
    assert not re.search(r"call.*PO", text)
    program, random = Program(text), np.random.default_rng(3)
    number = np.float32 if type == "float" else np.float16
    for _ in range(200):
        lod, leading = random.uniform(-1, 4), number(random.uniform(-1, 4, len(names) - 2))
        u, v = number(
            (random.integers(-5, 105, 2) + random.choice([0.5, 0.25])) / SIZES[random.integers(3)]
        )
        offsets = random.integers(-200, 200, 2)

        def plain(*operands, form, lod=lod):
            *leading, u, v, layer, _, _, texture, _, du, dv, _, channel = operands
            assert (layer, texture, channel) == (2, 1, 3)
            return compute_texels(form, lod, leading, u, v, (du, dv))

        models = {f"gather4{f}ptr": lambda *o, f=f, plain=plain: plain(*o, form=f) for f in LEADING}
        models["resinfoptr"] = lambda _, level: (*SIZES[level], 1, len(SIZES))
        models["lodptr"] = lambda *_, lod=lod: (min(max(lod, 0), 2), lod, 0, 0)
        total_offsets = (offsets + 32) % 64 - 32 + [1, -2]
        expected = compute_texels(FORMS[form], lod, np.float32(leading), u, v, total_offsets)
        assert run(program, *leading, u, v, *offsets, **models) == list(expected)


def test_gating_reuses_a_sample_only_if_no_pixel_of_the_quad_moves(project):
    tap = f"call <4 x float> {G}sampleptr.v4f32.f32(float %s, float %t, "
    tap += f"float 0.0, float 0.0, float 0.0, {RESOURCES}, {NO_OFFSETS})"
    text = create_module(
        ", float %u, float %v, float %m",
        f"""%a = {tap.replace("%s,", "%u,").replace("%t,", "%v,")}
        %half = fmul float %m, 0.5
        %s = fadd float %u, %half
        %t = fsub float %v, %half
        %b = {tap}
        %result = fadd <4 x float> %a, %b""",
    )
    settings = "passes.gate-similar-samples.enabled = true"
    program = Program(transform(project, text, settings=settings)[0])
    for motions in itertools.product([0, 0.25], repeat=4):
        outputs, counts = np.zeros((4, 4), np.float32), [0] * 4

        def models(pixel, exchange, counts=counts):
            def difference(value, mask):
                values = exchange(value)
                return values[pixel | mask] - values[pixel & ~mask]

            def sample(u, v, *_):
                counts[pixel] += 1
                return u, v, difference(u, 1), difference(v, 2)

            gradients = {
                "GradientXfine": lambda x: difference(x, 1),
                "GradientYfine": lambda x: difference(x, 2),
            }
            return gradients | {"sampleptr": sample}

        pixels = [(outputs[n], 1, n % 2, n // 2, motions[n]) for n in range(4)]
        program.run_group("f", 4, pixels.__getitem__, models)
        assert counts == [1 + any(motions)] * 4
        s, t = np.arange(4) % 2 + np.array(motions) / 2, np.arange(4) // 2 - np.array(motions) / 2
        assert outputs.tolist() == [
            [n % 2 + s[n], n // 2 + t[n], 1 + s[n | 1] - s[n & 2], 1 + t[n | 2] - t[n & 1]]
            for n in range(4)
        ]


def create_options(mode="FLOAT_DENORM_RETAIN", finite="false"):
    return f"""!IGCMetadata = !{{!0}}\n!0 = !{{!"ModuleMD", !1}}\n!1 = !{{!"compOpt", !2, !3}}
    !2 = !{{!"FloatDenormMode32", !"{mode}"}}\n!3 = !{{!"FiniteMathOnly", i1 {finite}}}"""


MINIMUM = """%sum = fadd <2 x float> %b, %b
%minus = fneg <2 x float> %a
%least = call <2 x float> @llvm.minnum.v2f32(<2 x float> %minus, <2 x float> %sum)
%result = call <2 x float> @llvm.maxnum.v2f32(<2 x float> %least, <2 x float> %c)"""
THREE = ", <2 x float> %a, <2 x float> %b, <2 x float> %c"


def test_quiet_min_max_ignores_a_signaling_nan(project):
    def is_signaling(x):
        return np.isnan(x) & (x.view(np.uint32) >> 22 & 1 == 0)

    def ieee(choose):
        return lambda a, b: np.where(is_signaling(a) | is_signaling(b), np.nan, choose(a, b))

    def result(text):
        text = re.sub(r"@llvm\.(minnum|maxnum|canonicalize)", rf"{G}\1", text)
        signaling = np.uint32([0x7F800001, 0x7F800001]).view(np.float32)
        models = {
            "minnum": ieee(np.fmin),
            "maxnum": ieee(np.fmax),
            "canonicalize": lambda x: np.where(np.isnan(x), np.nan, x),
        }
        with np.errstate(invalid="ignore"):
            return run(Program(text), signaling, np.float32([1, 2]), signaling, **models)[:2]

    text = create_module(THREE, MINIMUM, create_options())
    assert np.isnan(result(transform(project, text, "gen9")[0])).all()
    quiet, _ = transform(project, text, "gen8")
    assert result(quiet) == [2, 4]
    assert re.findall(r"call .*canonicalize.* (%\w+)\)", quiet) == ["%minus", "%c"]


@pytest.mark.parametrize(
    "text",
    [
        create_module(THREE, MINIMUM, create_options(mode="FLOAT_DENORM_FLUSH_TO_ZERO")),
        create_module(THREE, MINIMUM, create_options(finite="true")),
        create_module(THREE, MINIMUM, create_options()).replace("call <2", "call nnan <2"),
    ],
    ids=["flushed", "finite", "nnan"],
)
def test_quiet_min_max_needs_denormals_and_nans(project, text):
    assert "canonicalize" not in transform(project, text, "gen8")[0]


def test_quiet_min_max_in_opencl_and_vulkan(project, device, opencl):
    keep = "spirv_execution_mode(capabilities = [4464], 4459, 32);\n"
    shader = """#version 450\n#extension GL_EXT_spirv_intrinsics : require\n%s
    layout(binding = 0) buffer B { vec2 x[]; }; void main() { x[0] = min(x[1], x[2]); }"""
    kernel = "kernel void k(global float2 *x) { x[0] = fmin(x[1], x[2]); }"
    project.write({"keep.comp": shader % keep, "flush.comp": shader % "", "a.cl": kernel})
    result = project.configure('targets = ["gen8"]\nenv = "vulkan1.2"').build()
    assert {diagnostic["file"] for diagnostic in result.diagnostics} == {"keep.comp", "a.cl"}
    assert get_opcodes(project.read_output("keep.comp", "gen8")).count("FMul") == 2
    x = np.float32([0, 0, 1, 5, 3, 2])
    assert device.compute(project.read_output("keep.comp", "gen8"), x)[0][:2].tolist() == [1, 2]
    x.view(np.uint32)[2] = 0x7F800001
    program = opencl.load(project.read_output("a.cl", "gen8"))
    assert opencl.run(program, x, size=1, group=1)[0][:2].tolist() == [3, 2]
