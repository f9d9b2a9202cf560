"""Properties of a target's hardware."""

from typing import Any

from msgspec import Struct


class Fact(Struct, frozen=True):
    """Declares an additional key of a target's `facts` table, with the `type` of its value."""

    name: str
    type: Any
    description: str = ""


class Facts(Struct, frozen=True):
    """The facts of one target. None means that the fact is unknown, so assume nothing."""

    ocloc_device: str | None = None
    subgroup_sizes: tuple[int, ...] | None = None
    gather_runtime_offsets: bool | None = None
    lsc: bool | None = None
    fp64: bool | None = None
    shared_memory_kb: int | None = None
    max_push_constant_bytes: int | None = None
    max_shared_memory_bytes: int | None = None
    max_workgroup_invocations: int | None = None
    fp16: bool | None = None
    ray_tracing: bool | None = None
    mesh_shaders: bool | None = None
    plugin_facts: tuple[tuple[str, Any], ...] = ()
    """The name and value of each fact that a plugin declares and the target sets. Use `get`."""

    def get(self, name: str) -> Any:
        """Return the value of the built-in or plugin-declared fact `name`, or None if unset."""
        if name in self.__struct_fields__:
            return getattr(self, name)
        return dict(self.plugin_facts).get(name)
