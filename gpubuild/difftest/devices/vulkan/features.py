"""Enables a device's shader features, and maps SPIR-V capabilities to them."""

from typing import Any

import vulkan as vk

from gpubuild.difftest.devices.vulkan.objects import Structs

_CORE_CAPABILITIES = {
    "Matrix", "Shader", "InputAttachment", "Sampled1D", "Image1D", "SampledBuffer", "ImageBuffer",
    "ImageQuery", "DerivativeControl", "StorageImageExtendedFormats", "DeviceGroup",
}  # fmt: skip
_BARYCENTRIC_FEATURES_TYPE = 1000203000  # the binding sets that of the properties struct
_SUBGROUP_OPERATIONS = (
    "", "Vote", "Arithmetic", "Ballot", "Shuffle", "ShuffleRelative", "Clustered", "Quad",
)  # fmt: skip
# The device extensions that add to SPIR-V, each with its feature struct if it has one.
_EXTENSIONS = {
    "VK_EXT_fragment_shader_interlock": "FragmentShaderInterlockFeaturesEXT",
    "VK_EXT_post_depth_coverage": "",
    "VK_EXT_shader_atomic_float": "ShaderAtomicFloatFeaturesEXT",
    "VK_EXT_shader_atomic_float2": "ShaderAtomicFloat2FeaturesEXT",
    "VK_EXT_shader_image_atomic_int64": "ShaderImageAtomicInt64FeaturesEXT",
    "VK_EXT_shader_stencil_export": "",
    "VK_EXT_shader_subgroup_ballot": "",
    "VK_EXT_shader_subgroup_vote": "",
    "VK_EXT_shader_viewport_index_layer": "",
    "VK_KHR_fragment_shader_barycentric": "FragmentShaderBarycentricFeaturesKHR",
    "VK_KHR_shader_non_semantic_info": "",
    "VK_KHR_shader_subgroup_uniform_control_flow": "ShaderSubgroupUniformControlFlowFeaturesKHR",
    "VK_KHR_workgroup_memory_explicit_layout": "WorkgroupMemoryExplicitLayoutFeaturesKHR",
    "VK_NV_compute_shader_derivatives": "ComputeShaderDerivativesFeaturesNV",
    "VK_NV_shader_subgroup_partitioned": "",
}
# Most features have the name of their capability, without its suffix and perhaps after "shader".
# These are the exceptions, and the capabilities that need only an extension.
_FEATURES = {
    "AtomicFloat16AddEXT": "shaderBufferFloat16AtomicAdd",
    "AtomicFloat32AddEXT": "shaderBufferFloat32AtomicAdd",
    "AtomicFloat32MinMaxEXT": "shaderBufferFloat32AtomicMinMax",
    "AtomicFloat64AddEXT": "shaderBufferFloat64AtomicAdd",
    "DenormFlushToZero": "shaderDenormFlushToZeroFloat32",
    "DenormPreserve": "shaderDenormPreserveFloat32",
    "DotProduct": "shaderIntegerDotProduct",
    "DotProductInput4x8Bit": "shaderIntegerDotProduct",
    "DotProductInput4x8BitPacked": "shaderIntegerDotProduct",
    "DotProductInputAll": "shaderIntegerDotProduct",
    "FragmentBarycentricKHR": "fragmentShaderBarycentric",
    "Geometry": "geometryShader",
    "GroupNonUniformPartitionedEXT": "VK_NV_shader_subgroup_partitioned",
    "GroupNonUniformPartitionedNV": "VK_NV_shader_subgroup_partitioned",
    "ImageMSArray": "shaderStorageImageMultisample",
    "Int64Atomics": "shaderBufferInt64Atomics",
    "Int64ImageEXT": "shaderImageInt64Atomics",
    "InterpolationFunction": "sampleRateShading",
    "MinLod": "shaderResourceMinLod",
    "RoundingModeRTE": "shaderRoundingModeRTEFloat16",
    "RoundingModeRTZ": "shaderRoundingModeRTZFloat16",
    "SampleMaskPostDepthCoverage": "VK_EXT_post_depth_coverage",
    "SampledCubeArray": "imageCubeArray",
    "ShaderLayer": "shaderOutputLayer",
    "ShaderNonUniform": "runtimeDescriptorArray",
    "ShaderViewportIndex": "shaderOutputViewportIndex",
    "ShaderViewportIndexLayerEXT": "VK_EXT_shader_viewport_index_layer",
    "SignedZeroInfNanPreserve": "shaderSignedZeroInfNanPreserveFloat32",
    "StencilExportEXT": "VK_EXT_shader_stencil_export",
    "SubgroupBallotKHR": "VK_EXT_shader_subgroup_ballot",
    "SubgroupVoteKHR": "VK_EXT_shader_subgroup_vote",
    "Tessellation": "tessellationShader",
}


class Features:
    """`chain` and `extensions` enable each of those features that `physical_device` has."""

    def __init__(self, physical_device: Any, api_version: int) -> None:
        self._new = new = Structs()
        minor_version = min(vk.VK_VERSION_MINOR(api_version), 3)
        self.spirv_version = 1, minor_version + 3
        available = vk.vkEnumerateDeviceExtensionProperties(physical_device, None)
        self.extensions = sorted({e.extensionName for e in available} & _EXTENSIONS.keys())
        names = [f"Vulkan1{minor}Features" for minor in range(1, minor_version + 1)]
        structs: list[Any] = [None]
        for name in (*names, *filter(None, map(_EXTENSIONS.get, self.extensions)), "Features2"):
            structs.append(getattr(new, "PhysicalDevice" + name)(pNext=structs[-1]))
            if name == "FragmentShaderBarycentricFeaturesKHR":
                structs[-1].sType = _BARYCENTRIC_FEATURES_TYPE
        self.chain = structs[-1]
        vk.vkGetPhysicalDeviceFeatures2(physical_device, self.chain)
        float_controls = new.PhysicalDeviceFloatControlsProperties()
        subgroups = new.PhysicalDeviceSubgroupProperties(pNext=float_controls)
        properties = new.PhysicalDeviceProperties2(pNext=subgroups)
        vk.vkGetPhysicalDeviceProperties2(physical_device, properties)
        self.subgroup_size: int = subgroups.subgroupSize
        self._subgroup_stages: int = subgroups.supportedStages
        enabled = [*self.extensions, *_CORE_CAPABILITIES]
        for struct in (self.chain.features, float_controls, *structs[1:]):
            enabled += [name for name in dir(struct) if getattr(struct, name) == 1]
        for bit, name in enumerate(_SUBGROUP_OPERATIONS):
            enabled += ["GroupNonUniform" + name] * (subgroups.supportedOperations >> bit & 1)
        self._enabled = {name.lower() for name in enabled}

    def supports(self, name: str, stage: str) -> bool:
        """Return True if a shader of `stage` may use the capability or the feature `name`."""
        stage_bit = getattr(vk, f"VK_SHADER_STAGE_{stage.upper()}_BIT")
        if name.startswith("GroupNonUniform") and not self._subgroup_stages & stage_bit:
            return False
        name = _FEATURES.get(name, name).removesuffix("KHR").removesuffix("EXT").lower()
        return not self._enabled.isdisjoint((name, "shader" + name))
