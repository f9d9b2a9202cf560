"""Applies glslc's resource limits to the loaded glslang.

The library sets every limit to 9999 and exports no setter. The limits affect the output: they are
the `gl_Max...` constants, and they size a tessellation shader's inputs. The table is therefore
located by content in the library's writable segments and overwritten.
"""

import ctypes
from array import array

from gpubuild.api import ShaderError

from .loaded_image import find_writable_segments

# In the order of TBuiltInResource. Each is a maximum, unless its name starts with `min`.
LIMITS = dict(  # noqa: C408
    Lights=8, ClipPlanes=6, TextureUnits=2, TextureCoords=8, VertexAttribs=16,
    VertexUniformComponents=4096, VaryingFloats=60, VertexTextureImageUnits=16,
    CombinedTextureImageUnits=80, TextureImageUnits=16, FragmentUniformComponents=1024,
    DrawBuffers=8, VertexUniformVectors=256, VaryingVectors=15, FragmentUniformVectors=256,
    VertexOutputVectors=16, FragmentInputVectors=15, minProgramTexelOffset=-8, ProgramTexelOffset=7,
    ClipDistances=8, ComputeWorkGroupCountX=65535, ComputeWorkGroupCountY=65535,
    ComputeWorkGroupCountZ=65535, ComputeWorkGroupSizeX=1024, ComputeWorkGroupSizeY=1024,
    ComputeWorkGroupSizeZ=64, ComputeUniformComponents=512, ComputeTextureImageUnits=16,
    ComputeImageUniforms=8, ComputeAtomicCounters=8, ComputeAtomicCounterBuffers=1,
    VaryingComponents=60, VertexOutputComponents=64, GeometryInputComponents=64,
    GeometryOutputComponents=128, FragmentInputComponents=128, ImageUnits=8,
    CombinedImageUnitsAndFragmentOutputs=8, CombinedShaderOutputResources=8, ImageSamples=0,
    VertexImageUniforms=0, TessControlImageUniforms=0, TessEvaluationImageUniforms=0,
    GeometryImageUniforms=0, FragmentImageUniforms=8, CombinedImageUniforms=8,
    GeometryTextureImageUnits=16, GeometryOutputVertices=256, GeometryTotalOutputComponents=1024,
    GeometryUniformComponents=512, GeometryVaryingComponents=60, TessControlInputComponents=128,
    TessControlOutputComponents=128, TessControlTextureImageUnits=16,
    TessControlUniformComponents=1024, TessControlTotalOutputComponents=4096,
    TessEvaluationInputComponents=128, TessEvaluationOutputComponents=128,
    TessEvaluationTextureImageUnits=16, TessEvaluationUniformComponents=1024,
    TessPatchComponents=120, PatchVertices=32, TessGenLevel=64, Viewports=16,
    VertexAtomicCounters=0, TessControlAtomicCounters=0, TessEvaluationAtomicCounters=0,
    GeometryAtomicCounters=0, FragmentAtomicCounters=8, CombinedAtomicCounters=8,
    AtomicCounterBindings=1, VertexAtomicCounterBuffers=0, TessControlAtomicCounterBuffers=0,
    TessEvaluationAtomicCounterBuffers=0, GeometryAtomicCounterBuffers=0,
    FragmentAtomicCounterBuffers=0, CombinedAtomicCounterBuffers=1, AtomicCounterBufferSize=32,
    TransformFeedbackBuffers=4, TransformFeedbackInterleavedComponents=64, CullDistances=8,
    CombinedClipAndCullDistances=8, Samples=4, MeshOutputVerticesNV=256, MeshOutputPrimitivesNV=512,
    MeshWorkGroupSizeX_NV=32, MeshWorkGroupSizeY_NV=1, MeshWorkGroupSizeZ_NV=1,
    TaskWorkGroupSizeX_NV=32, TaskWorkGroupSizeY_NV=1, TaskWorkGroupSizeZ_NV=1, MeshViewCountNV=4,
    MeshOutputVerticesEXT=256, MeshOutputPrimitivesEXT=256, MeshWorkGroupSizeX_EXT=128,
    MeshWorkGroupSizeY_EXT=128, MeshWorkGroupSizeZ_EXT=128, TaskWorkGroupSizeX_EXT=128,
    TaskWorkGroupSizeY_EXT=128, TaskWorkGroupSizeZ_EXT=128, MeshViewCountEXT=4,
    DualSourceDrawBuffersEXT=1,
)  # fmt: skip
_GLSLC_TABLE = array("i", LIMITS.values()).tobytes()
_DEFAULT_TABLE = array("i", [-9999 if limit < 0 else 9999 for limit in LIMITS.values()]).tobytes()


def set_limits(library: ctypes.CDLL) -> None:
    """Overwrite the limits table of `library`, and verify that it is the only such table."""
    segments = find_writable_segments(library, "glslang_compile_1_2")
    for address, size in segments:
        if (offset := ctypes.string_at(address, size).find(_DEFAULT_TABLE)) >= 0:
            ctypes.memmove(address + offset, _GLSLC_TABLE, len(_GLSLC_TABLE))
    data = b"".join(ctypes.string_at(address, size) for address, size in segments)
    if data.count(_GLSLC_TABLE) != 1 or _DEFAULT_TABLE in data:
        raise ShaderError(
            "cannot set the resource limits of this glslang version: "
            "reinstall gpubuild with its pinned dependencies"
        )
