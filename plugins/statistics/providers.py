"""The Vulkan providers: Mesa's RADV with no GPU, and any installed device."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gpubuild.api import Artifact, Facts, ShaderError, Statistics, StatisticsProvider

from ..toolchain.discovery import (
    capture_output,
    find_first_file,
    get_library_search_paths,
    truncate_search_paths,
)

if TYPE_CHECKING:
    from .vulkan.device import Device

_DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")  # the second is for older loaders
_MANIFEST_DIRECTORIES = ("/etc", "/usr/local/share", "/usr/share")


class _VulkanProvider(StatisticsProvider):
    environment_variables = (
        "ACO_DEBUG", "INTEL_DEBUG", "NIR_DEBUG", "RADV_DEBUG", "RADV_PERFTEST",
        "VK_INSTANCE_LAYERS", "VK_LOADER_LAYERS_ENABLE",
    )  # fmt: skip
    _device: Device

    def _open_device(self, name: str) -> str:
        os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"  # a cached shader has no statistics
        self._device = _import_device_class()(name)
        return self._device.identity

    def measure(self, artifact: Artifact, device: str | None, disassemble: bool) -> Statistics:
        from .vulkan.executables import measure_shader

        return measure_shader(self._device, artifact, disassemble)


class InstalledDevice(_VulkanProvider):
    """The GPU that `--device` names, through VK_KHR_pipeline_executable_properties."""

    name = "vulkan-device"

    def supports(self, facts: Facts, device: str | None) -> bool:
        return device is not None

    def open_driver(self, facts: Facts, device: str | None) -> str:
        return self._open_device(device or "")


class Radv(_VulkanProvider):
    """AMD's generations, through Mesa's RADV. It needs no GPU."""

    name = "radv"

    def tools(self) -> Iterable[str]:
        manifests = _get_manifest_search_paths()
        manifest = find_first_file(manifests)
        return [*manifests, *(_get_radv_search_paths(manifest) if manifest else ())]

    def diagnose(self) -> str:
        manifest = find_first_file(_get_manifest_search_paths())
        if library := manifest and find_first_file(_get_radv_search_paths(manifest)):
            return library
        raise ShaderError(
            "statistics for AMD targets need Mesa's RADV driver, on Linux or WSL: "
            "install it (`apt install mesa-vulkan-drivers`)"
        )

    def supports(self, facts: Facts, device: str | None) -> bool:
        return device is None and bool(facts.get("radv_families"))

    def open_driver(self, facts: Facts, device: str | None) -> str:
        library, families = self.diagnose(), facts.get("radv_families")
        manifest = find_first_file(_get_manifest_search_paths()) or ""
        os.environ.update(dict.fromkeys(_DRIVER_VARIABLES, manifest))
        os.environ.update(NODEVICE_SELECT="1", MESA_VK_IGNORE_CONFORMANCE_WARNING="true")
        # Before Mesa 23, ray queries and mesh shaders are experimental.
        os.environ["RADV_PERFTEST"] = ",".join(["rt,ext_ms", os.environ.get("RADV_PERFTEST", "")])
        for family in families:
            os.environ["RADV_FORCE_FAMILY"] = family
            if _can_create_null_device():
                return self._open_device("")
        raise ShaderError(
            f"the installed RADV ({library}) cannot compile for {' or '.join(families)} without a "
            "GPU: install a Mesa release that can, or use --device"
        )


def _import_device_class() -> type[Device]:
    try:
        from .vulkan.device import Device
    except OSError:
        message = "the Vulkan loader is missing: install a GPU driver, or `apt install libvulkan1`"
        raise ShaderError(message) from None
    return Device


def _can_create_null_device() -> bool:
    """Try RADV_FORCE_FAMILY in a forked process, because RADV aborts on an unknown family."""
    import resource

    _import_device_class()
    from .vulkan.device import list_physical_devices

    with capture_output():
        if process_id := os.fork():
            return os.waitpid(process_id, 0)[1] == 0
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            # A Mesa that ignores the variable lists the real GPUs instead.
            names = list_physical_devices()
            os._exit(not any(name.lower().startswith("null") for name in names))
        finally:
            os._exit(1)


def _get_manifest_search_paths() -> list[str]:
    """Return the candidate paths of RADV's manifest. The loader's variables come first."""
    listed = os.pathsep.join(os.environ.get(name, "") for name in _DRIVER_VARIABLES)
    paths = [
        os.path.abspath(p) for p in listed.split(os.pathsep) if "radeon" in os.path.basename(p)
    ]
    if hasattr(os, "uname"):
        names = f"radeon_icd.{os.uname().machine}.json", "radeon_icd.json"
        paths += [f"{top}/vulkan/icd.d/{name}" for top in _MANIFEST_DIRECTORIES for name in names]
    return truncate_search_paths(paths)


def _get_radv_search_paths(manifest: str) -> list[str]:
    import json

    try:
        with open(manifest, "rb") as file:
            library = json.load(file)["ICD"]["library_path"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ShaderError(f"{manifest} is not a Vulkan driver manifest: {error}") from None
    if "/" in library:
        return [os.path.join(os.path.dirname(manifest), library)]
    return truncate_search_paths(get_library_search_paths("vulkan_radeon", "vulkaninfo"))
