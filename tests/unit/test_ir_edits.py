"""An edit takes effect or raises, stays within its module, and is checked where it is made."""

import importlib
import inspect
import re
from annotationlib import Format
from functools import cached_property

import pytest

from gpubuild import ir
from gpubuild.ir import Builder, codecs, gpu
from gpubuild.ir.llvm import Disassembly
from gpubuild.ir.llvm.disassembly import get_function_text
from gpubuild_plugins.formats.llvm import canonicalize

from support.shaders import compile_spirv, encode_module

SHADER = """#version 450
#extension GL_EXT_shader_16bit_storage : require
layout(constant_id = 0) const int N = 2;
layout(binding = 0) buffer B { int i; float x; float16_t h; };
layout(binding = 1) uniform sampler2D images[4];
layout(location = 0) out vec4 color;
void main() {
    float local[N + 1];
    local[i] = dFdx(x) + fwidth(x) + dFdyCoarse(float(h));
    color = texture(images[i], vec2(local[0]));
}"""
KERNEL = b"""%pair = type { i32, float }
@table = global %pair zeroinitializer
define spir_kernel void @k(float %x) {
  %y = fadd float %x, 1.0
  store float %y, ptr @table
  ret void
}"""


@pytest.fixture
def module():
    return codecs.read("spirv", compile_spirv(SHADER, "a.frag", env="vulkan1.0"))


def round_trip(module):
    module.update_globals()
    return codecs.read("spirv", encode_module(module))


def get_buffer(module):
    return next(r.variable for r in module.interface.resources if r.name == "B")


@pytest.mark.parametrize(
    ("node", "attribute"),
    [
        (ir.F32, "decorations"),
        (ir.VOID, "name"),
        (ir.vector(ir.U32, 3), "count"),
        (ir.Literal(1), "words"),
        (ir.constant(ir.U32, 1), "bits"),
        (ir.constant(ir.vector(ir.U32, 2), 1), "elements"),
        (gpu.LocalId("load", ir.U32), "dimension"),
    ],
)
def test_shared_types_and_literals_are_immutable(node, attribute):
    with pytest.raises(AttributeError, match=attribute):
        setattr(node, attribute, ())


def test_replace_uses_reaches_expressions_of_a_specialization_constant(module):
    (constant,) = module.interface.specialization_constants
    constant.value.replace_uses(ir.constant(ir.I32, 7))
    module.globals.remove(constant.value)
    text = Disassembly(round_trip(module)).text()
    assert "IAdd 7 1" in text and "SpecId" not in text


def test_removing_a_used_global_raises(module):
    module.globals.remove(get_buffer(module))
    with pytest.raises(ValueError, match=r"was removed from module\.globals, but is still used"):
        module.update_globals()


def test_new_global_is_visible_and_its_later_edits_are_detected(module):
    block = ir.StructType((ir.F32,))
    block.decorations = ir.Decoration("Block"), ir.Decoration("Offset", (ir.Literal(8),), member=0)
    variable = ir.Variable(ir.PointerType(block, "PushConstant"))
    builder = Builder.before(module.find("ret")[0])
    builder.load(builder.element(variable, 0))
    assert round_trip(module).interface.push_constants[0].type.get_decoration("Offset", 0) == 8
    assert variable in module.globals
    fingerprint = module.fingerprint()
    block.set_decoration("Offset", 4, member=0)
    assert module.fingerprint() != fingerprint


def test_decorating_an_instruction_without_result_raises(module):
    module.find("store")[0].set_decoration("RelaxedPrecision")
    with pytest.raises(ValueError, match="has no result"):
        encode_module(module)


def test_replace_uses_of_a_function_redirects_calls():
    text = "#version 450\nvoid a() {} void b() {} void main() { a(); b(); }"
    module = codecs.read("spirv", compile_spirv(text))
    _, a, b = module.functions
    a.replace_uses(b)
    assert [call.callee for call in module.find("call")] == [b, b]


@pytest.mark.parametrize(
    "edit",
    [
        lambda module, store: store.operands[0].set_decoration("RelaxedPrecision"),
        lambda module, store: setattr(store.operands[1], "initializer", ir.Zero(ir.F32)),
        lambda module, store: setattr(store.operands[1].type, "storage", "Workgroup"),
        lambda module, store: setattr(module.entry_points[0], "name", "other"),
        lambda module, store: module.capabilities.append("Float64"),
    ],
)
def test_edit_that_llvm_cannot_express_raises(edit):
    module = codecs.read("llvm", canonicalize(KERNEL))
    fingerprint = module.fingerprint()
    with pytest.raises((ValueError, AttributeError)):
        edit(module, module.find("store")[0])
        assert module.fingerprint() != fingerprint
        codecs.write("llvm", module)


def mark_non_uniform(module, builder):
    image = module.find(gpu.Sample)[0].image
    for value in image, image.operands[0]:
        value.set_decoration("NonUniform")


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda module, b: None, set()),
        (lambda module, b: b.mul(b.convert(ir.constant(ir.F32, 1), ir.F16), 2), {"Float16"}),
        (
            mark_non_uniform,
            {
                "ShaderNonUniform",
                "SampledImageArrayNonUniformIndexing",
                "SPV_EXT_descriptor_indexing",
            },
        ),
        (
            lambda module, b: b.atomic("add", b.element(get_buffer(module), 1), 1),
            {"AtomicFloat32AddEXT", "SPV_EXT_shader_atomic_float_add"},
        ),
        (
            lambda module, b: module.interface.add_buffer("log", {"n": ir.U32}, 1, 0),
            {"SPV_KHR_storage_buffer_storage_class"},
        ),
        (
            lambda module, b: module.capabilities.append("DemoteToHelperInvocation"),
            {"DemoteToHelperInvocation", "SPV_EXT_demote_to_helper_invocation"},
        ),
        (
            lambda module, b: module.interface.get_built_in("ViewIndex", ir.I32),
            {"MultiView", "SPV_KHR_multiview"},
        ),
    ],
)
def test_capabilities_and_extensions_are_declared(module, edit, expected):
    original = {*module.capabilities, *module.extensions}
    edit(module, Builder.before(module.find("ret")[0]))
    result = round_trip(module)
    assert {*result.capabilities, *result.extensions} - original == expected


def test_derivative_matches_every_precision(module):
    kinds = list(map(type, module.find(gpu.Derivative)))
    assert kinds == [gpu.DerivativeX, gpu.Fwidth, gpu.DerivativeY]


FLOAT, INT = ir.constant(ir.F32, 1), ir.constant(ir.I32, 1)
VECTOR = ir.constant(ir.vector(ir.F32, 2), 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, block: b.element(block, b.add(INT, 1)), "must be a constant"),
        (lambda b, block: b.element(block, 3), "has no member 3"),
        (lambda b, block: b.element(block, FLOAT), "must be an integer"),
        (lambda b, block: b.store(INT, b.element(block, 1)), "type f32, not i32"),
        (lambda b, block: b.store(ir.constant(ir.U32, 1), b.element(block, 0)), "i32, not u32"),
        (lambda b, block: b.load(b.element(block, 0), ir.F32), "type i32, not f32"),
        (lambda b, block: b.load(FLOAT), "expected a pointer"),
        (lambda b, block: b.extract(VECTOR, 2), "has no member 2"),
        (lambda b, block: b.construct(VECTOR.type, [FLOAT]), "has 2 members, not 1"),
        (lambda b, block: b.construct(VECTOR.type, [FLOAT, INT]), "type f32, not i32"),
        (lambda b, block: b.binary("xor", FLOAT, 1), "xor does not apply to f32"),
        (lambda b, block: b.math(gpu.Sin, INT), "requires floats"),
        (lambda b, block: b.math(gpu.Pow, FLOAT), "takes 2 operands"),
        (lambda b, block: b.select(INT, FLOAT, 0), "type bool, not i32"),
        (lambda b, block: b.branch(b.compare(VECTOR, "<", 0)), "bool condition, not boolx2"),
        (lambda b, block: b.bitcast(FLOAT, ir.F64), "cannot convert f32 to f64"),
        (lambda b, block: b.atomic("xor", b.element(block, 1), 1), "requires an integer"),
        (lambda b, block: b.atomic("add", b.variable(ir.I32), 1), "storage class Function"),
        (lambda b, block: b.call("spirv.Dott", ir.F32), "not a SPIR-V instruction"),
    ],
)
def test_builder_rejects_invalid_operands(module, build, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        build(Builder.before(module.find("ret")[0]), get_buffer(module))


def test_element_has_the_type_of_the_selected_member(module):
    builder = Builder.before(module.find("ret")[0])
    assert builder.load(builder.element(get_buffer(module), ir.constant(ir.U32, 1))).type is ir.F32


@pytest.mark.parametrize(
    "edit",
    [
        lambda module: setattr(module.interface.resources[0], "binding", 9),
        lambda module: setattr(module.interface.specialization_constants[0], "default", 9),
        lambda module: module.interface.resources[0].type.set_decoration("Offset", 64, member=2),
        lambda module: module.find("fadd")[0].set_decoration("RelaxedPrecision"),
        lambda module: module.interface.add_sampler("unused", 1, 0),
        lambda module: module.capabilities.append("Float64"),
    ],
)
def test_golden_text_shows_declarations(module, edit):
    disassembly = Disassembly(module)
    before = get_function_text(disassembly.text())
    assert get_function_text(disassembly.text()) == before
    edit(module)
    assert get_function_text(disassembly.text()) != before
    canonicalize(disassembly.text().encode())


def list_public_definitions():
    packages = ["ir", "ir.analysis", "ir.interface", "ir.llvm", "ir.spirv", "reflection"]
    for package in map(importlib.import_module, (f"gpubuild.{name}" for name in packages)):
        for name in package.__all__:
            item = getattr(package, name, None) or importlib.import_module(f"gpubuild.ir.{name}")
            if not inspect.ismodule(item):
                yield item
            elif not hasattr(item, "__all__"):
                members = (v for key, v in vars(item).items() if not key.startswith("_"))
                yield from (v for v in members if getattr(v, "__module__", "") == item.__name__)
    yield ir.semantics.Semantics


def test_public_names_have_docstrings_that_name_their_parameters():
    undocumented = []
    for item in list_public_definitions():
        functions = {item: inspect.getdoc(item)} if inspect.isfunction(item) else {}
        if inspect.isclass(item):
            undocumented += [item] * (
                not item.__doc__ or item.__doc__.startswith(item.__name__ + "(")
            )
            for name, member in inspect.getmembers_static(item):
                function = getattr(member, "__func__", member)
                if isinstance(member, property | cached_property):
                    function = getattr(member, "fget", None) or member.func
                is_own = str(getattr(function, "__module__", "")).startswith("gpubuild")
                if inspect.isfunction(function) and is_own and not name.startswith("_"):
                    docs = (vars(base).get(name) for base in item.__mro__)
                    functions[function] = " ".join(d.__doc__ or "" for d in docs if d).strip()
        for function, text in functions.items():
            parameters = inspect.signature(
                function, annotation_format=Format.STRING
            ).parameters.keys()
            words = {
                "self",
                "cls",
                *re.findall(r"\w+", " ".join(re.findall("`(.*?)`", text or ""))),
            }
            if not text or parameters - words:
                undocumented.append((function.__qualname__, parameters - words))
    assert not undocumented
