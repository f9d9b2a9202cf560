"""Opens a Vulkan device with every shader feature enabled, and owns the objects of a pipeline."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import vulkan as vk

from gpubuild import ir
from gpubuild.api import ShaderError

from ...toolchain.discovery import capture_output

_STATISTICS_EXTENSION = "VK_KHR_pipeline_executable_properties"
_CORE_SPIRV_EXTENSIONS = {
    "EXT_demote_to_helper_invocation", "EXT_descriptor_indexing", "EXT_physical_storage_buffer",
    "GOOGLE_decorate_string", "GOOGLE_hlsl_functionality1", "GOOGLE_user_type", "KHR_16bit_storage",
    "KHR_8bit_storage", "KHR_device_group", "KHR_float_controls", "KHR_integer_dot_product",
    "KHR_multiview", "KHR_no_integer_wrap_decoration", "KHR_non_semantic_info",
    "KHR_physical_storage_buffer", "KHR_shader_draw_parameters", "KHR_storage_buffer_storage_class",
    "KHR_terminate_invocation", "KHR_variable_pointers", "KHR_vulkan_memory_model",
}  # fmt: skip
# The SPIR-V extensions that need a device extension, each with its feature struct if it has one.
# The device extension has the same name after "VK_", unless `_RENAMED_EXTENSIONS` has it.
_SPIRV_EXTENSIONS = {
    "AMD_gcn_shader": "",
    "AMD_shader_ballot": "",
    "AMD_shader_explicit_vertex_parameter": "",
    "AMD_shader_trinary_minmax": "",
    "EXT_fragment_fully_covered": "",
    "EXT_fragment_shader_interlock": "FragmentShaderInterlockFeaturesEXT",
    "EXT_mesh_shader": "MeshShaderFeaturesEXT",
    "EXT_shader_atomic_float_add": "ShaderAtomicFloatFeaturesEXT",
    "EXT_shader_atomic_float_min_max": "ShaderAtomicFloat2FeaturesEXT",
    "EXT_shader_image_int64": "ShaderImageAtomicInt64FeaturesEXT",
    "EXT_shader_stencil_export": "",
    "EXT_shader_viewport_index_layer": "",
    "KHR_cooperative_matrix": "CooperativeMatrixFeaturesKHR",
    "KHR_fragment_shader_barycentric": "FragmentShaderBarycentricFeaturesKHR",
    "KHR_fragment_shading_rate": "FragmentShadingRateFeaturesKHR",
    "KHR_post_depth_coverage": "",
    "KHR_ray_query": "RayQueryFeaturesKHR",
    "KHR_ray_tracing": "RayTracingPipelineFeaturesKHR",
    "KHR_shader_ballot": "",
    "KHR_shader_clock": "ShaderClockFeaturesKHR",
    "KHR_subgroup_uniform_control_flow": "ShaderSubgroupUniformControlFlowFeaturesKHR",
    "KHR_subgroup_vote": "",
    "KHR_workgroup_memory_explicit_layout": "WorkgroupMemoryExplicitLayoutFeaturesKHR",
    "NV_compute_shader_derivatives": "ComputeShaderDerivativesFeaturesNV",
    "NV_shader_subgroup_partitioned": "",
}
_RENAMED_EXTENSIONS = {
    "EXT_fragment_fully_covered": "EXT_conservative_rasterization",
    "EXT_shader_atomic_float_add": "EXT_shader_atomic_float",
    "EXT_shader_atomic_float_min_max": "EXT_shader_atomic_float2",
    "EXT_shader_image_int64": "EXT_shader_image_atomic_int64",
    "KHR_post_depth_coverage": "EXT_post_depth_coverage",
    "KHR_ray_tracing": "KHR_ray_tracing_pipeline",
    "KHR_shader_ballot": "EXT_shader_subgroup_ballot",
    "KHR_subgroup_uniform_control_flow": "KHR_shader_subgroup_uniform_control_flow",
    "KHR_subgroup_vote": "EXT_shader_subgroup_vote",
}
_SUPPORT_EXTENSIONS = {
    _STATISTICS_EXTENSION: "PipelineExecutablePropertiesFeaturesKHR",
    "VK_GOOGLE_decorate_string": "",
    "VK_GOOGLE_hlsl_functionality1": "",
    "VK_GOOGLE_user_type": "",
    "VK_KHR_acceleration_structure": "AccelerationStructureFeaturesKHR",
    "VK_KHR_deferred_host_operations": "",
    "VK_KHR_shader_non_semantic_info": "",
}
_CAPABILITY_FEATURES = {
    "Float16": "shaderFloat16", "Float64": "shaderFloat64", "Geometry": "geometryShader",
    "Int8": "shaderInt8", "Int16": "shaderInt16", "Int64": "shaderInt64",
    "SparseResidency": "shaderResourceResidency", "Tessellation": "tessellationShader",
    "StorageInputOutput16": "storageInputOutput16",
}  # fmt: skip
# The binding has the value of the properties struct.
_STRUCTURE_TYPE_FIXES = {"FragmentShaderBarycentricFeaturesKHR": 1000203000}
_BOUNDS_CHECK_FEATURES = ("robustBufferAccess", "robustImageAccess")  # they add instructions


class Objects(ExitStack[None]):
    """Destroys the objects that it created, and keeps its structs alive until then."""

    def __init__(self, device: Any = None) -> None:
        super().__init__()
        self._device, self._structs = device, list[Any]()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """`objects.X(...)` is `vk.VkX(...)`. The binding alone frees a nested struct too early."""

        def create_struct(**fields: Any) -> Any:
            self._structs.append(getattr(vk, f"Vk{name}")(**fields))
            return self._structs[-1]

        return create_struct

    def create(self, kind: str, **fields: Any) -> Any:
        """Return a new object of `kind`, whose create info has `fields`."""
        info = getattr(self, f"{kind}CreateInfo")(**fields)
        create_function = getattr(vk, f"vkCreate{kind}{'s' * kind.endswith('Pipeline')}")
        if kind.endswith("Pipeline"):
            kind, (handle,) = "Pipeline", create_function(self._device, None, 1, [info], None)
        else:
            handle = create_function(self._device, info, None)
        self.callback(getattr(vk, f"vkDestroy{kind}"), self._device, handle, None)
        return handle


def list_physical_devices() -> dict[str, Any]:
    """Return the handle of each device, by its name."""
    structs = Objects()
    application = structs.ApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    try:
        with capture_output():  # Mesa warns about each family that is not certified
            info = structs.InstanceCreateInfo(pApplicationInfo=application)
            handles = vk.vkEnumeratePhysicalDevices(vk.vkCreateInstance(info, None))
    except vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed:
        return {}
    return {vk.vkGetPhysicalDeviceProperties(handle).deviceName: handle for handle in handles}


class Device:
    """The first device whose name contains `name`, in any case."""

    def __init__(self, name: str) -> None:
        devices = list_physical_devices()
        self.name = next((key for key in devices if name.lower() in key.lower()), "")
        if not self.name:
            installed = ", ".join(f"'{key}'" for key in devices) or "none"
            raise ShaderError(f"no Vulkan device is named '{name}'; installed: {installed}")
        physical_device, self._structs = devices[self.name], Objects()
        extensions = vk.vkEnumerateDeviceExtensionProperties(physical_device, None)
        self._extensions = {extension.extensionName for extension in extensions}
        if _STATISTICS_EXTENSION not in self._extensions:
            raise ShaderError(f"'{self.name}' lacks {_STATISTICS_EXTENSION}")
        self._read_properties(physical_device)
        self.handle = self._create_logical_device(physical_device)

    def get_function(self, name: str) -> Any:
        """Return the C function `name`. The binding's wrappers omit `sType` in result arrays."""
        return vk.ffi.cast(f"PFN_{name}", vk.lib.vkGetDeviceProcAddr(self.handle, name.encode()))

    def check_support(self, module: ir.Module) -> None:
        """Raise `ShaderError` if `module` needs what the device lacks. Drivers do not check."""
        names = {name.removeprefix("SPV_") for name in module.extensions} - _CORE_SPIRV_EXTENSIONS
        for name in sorted(names - _SPIRV_EXTENSIONS.keys()):
            raise ShaderError(f"gpubuild cannot enable SPV_{name} on a device")
        required = set(map(_get_device_extension, names))
        required.update(filter(None, map(_CAPABILITY_FEATURES.get, module.capabilities)))
        if missing := sorted(required - self._extensions - self._features):
            raise ShaderError(f"{self.driver} lacks {', '.join(missing)} on this device")
        if module.version > (1, self._minor_version + 3):
            raise ShaderError("{} lacks SPIR-V {}.{}".format(self.driver, *module.version))

    def _read_properties(self, physical_device: Any) -> None:
        driver = self._structs.PhysicalDeviceDriverProperties()
        chain = self._structs.PhysicalDeviceProperties2(pNext=driver)
        vk.vkGetPhysicalDeviceProperties2(physical_device, chain)
        properties, self.limits = chain.properties, chain.properties.limits
        self._minor_version: int = min(vk.VK_VERSION_MINOR(properties.apiVersion), 3)
        if self._minor_version < 2:
            raise ShaderError(f"'{self.name}' lacks Vulkan 1.2")
        name, version = (vk.ffi.string(t).decode() for t in (driver.driverName, driver.driverInfo))
        self.driver = f"{name} {version.removeprefix('Mesa ')}"
        self.identity = f"{self.name} {self.driver} {bytes(properties.pipelineCacheUUID).hex()}"

    def _create_logical_device(self, physical_device: Any) -> Any:
        structs = self._structs
        candidates = {_get_device_extension(n): struct for n, struct in _SPIRV_EXTENSIONS.items()}
        candidates |= _SUPPORT_EXTENSIONS
        extensions = sorted(candidates.keys() & self._extensions)
        names = [f"Vulkan1{minor}Features" for minor in range(1, self._minor_version + 1)]
        chain: list[Any] = [None]
        for name in *names, *filter(None, map(candidates.get, extensions)), "Features2":
            chain.append(getattr(structs, f"PhysicalDevice{name}")(pNext=chain[-1]))
            chain[-1].sType = _STRUCTURE_TYPE_FIXES.get(name, chain[-1].sType)
        vk.vkGetPhysicalDeviceFeatures2(physical_device, chain[-1])
        self._features: set[str] = set()
        for struct in chain[-1].features, *chain[1:]:
            for name in filter(_BOUNDS_CHECK_FEATURES.__contains__, dir(struct)):
                setattr(struct, name, False)
            self._features.update(name for name in dir(struct) if getattr(struct, name) == 1)
        queue = structs.DeviceQueueCreateInfo(queueCount=1, pQueuePriorities=[1.0])
        info = structs.DeviceCreateInfo(
            pNext=chain[-1], pQueueCreateInfos=[queue], ppEnabledExtensionNames=extensions
        )
        return vk.vkCreateDevice(physical_device, info, None)


def _get_device_extension(spirv_extension: str) -> str:
    return "VK_" + _RENAMED_EXTENSIONS.get(spirv_extension, spirv_extension)
