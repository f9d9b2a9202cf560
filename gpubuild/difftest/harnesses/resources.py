"""The descriptors and the push constants that both versions of a shader run with."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from gpubuild import reflection as types
from gpubuild.difftest.devices.workload import Binding, Descriptor, DescriptorKey, Results
from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.harnesses.buffers import BufferResource
from gpubuild.difftest.harnesses.images import ImageResource
from gpubuild.difftest.outputs import Outputs
from gpubuild.difftest.parameters import Choice, Inputs, Parameter
from gpubuild.difftest.spirv import queries
from gpubuild.difftest.spirv.guards import RUNTIME_DESCRIPTOR_COUNT
from gpubuild.difftest.spirv.module import Module
from gpubuild.ir.spirv import Op

_MAX_DESCRIPTORS = 128
_ADDRESS_MODES = "REPEAT", "CLAMP_TO_EDGE", "MIRRORED_REPEAT"


class Interface(NamedTuple):
    """One version of an entry point."""

    module: Module
    entry: types.EntryPoint
    structs: Sequence[types.StructLayout]

    def get_used_bindings(self) -> dict[tuple[int, int], list[types.Binding]]:
        """Return the declarations at each set and binding number; several if they alias."""
        bindings: dict[tuple[int, int], list[types.Binding]] = {}
        for binding in filter(lambda binding: binding.used, self.entry.bindings):
            bindings.setdefault((binding.set, binding.binding), []).append(binding)
        return bindings


class SamplerResource(NamedTuple):
    descriptor: Descriptor
    parameters: Sequence[Parameter] = ()

    def create_descriptor(self, inputs: Inputs) -> Descriptor:
        return self.descriptor


type _Resource = BufferResource | ImageResource | SamplerResource


class Resources:
    """Binds what either version uses. A resource that only `after` uses is not an output."""

    def __init__(self, before: Interface, after: Interface) -> None:
        old, new = before.get_used_bindings(), after.get_used_bindings()
        _require_compatible_bindings(old, new)
        self._comparisons = set[tuple[int, int]]().union(
            *(queries.find_depth_comparison_bindings(version.module) for version in (before, after))
        )
        elements = (bindings[0].element for bindings in (old | new).values())
        self._has_integer_image = any(
            isinstance(e, types.Image) and not e.scalar.startswith("float") and not e.format
            for e in elements
        )
        self._sampler_states = zip(cycle((True, False)), cycle(_ADDRESS_MODES))
        self._bindings: dict[tuple[int, int], tuple[types.Binding, list[_Resource]]] = {}
        self._outputs: dict[DescriptorKey, BufferResource | ImageResource] = {}
        resize_rate = 0.6 if before.module.find({Op.ArrayLength}) else 0.05
        for key, aliases in (new | old).items():
            structs, rate = (before.structs, resize_rate) if key in old else (after.structs, 0)
            resources = self._create_resources(aliases[0], structs, rate)
            self._bindings[key] = aliases[0], resources
            if key in old and any(binding.access != "read" for binding in aliases):
                self._add_outputs(aliases[0], resources)
        blocks = [(b, v.structs) for v in (before, after) for b in v.entry.push_constants if b.used]
        block, structs = max(blocks, key=lambda b: b[0].offset + b[0].size, default=(None, ()))
        offsets = queries.find_integer_push_constants(before.module)
        self._push_constants = (
            BufferResource(block.name, block.type, structs, 0, offsets) if block else None
        )
        resources = [r for _, resources in self._bindings.values() for r in resources]
        self.parameters: list[Parameter | Choice] = [
            parameter
            for resource in (*resources, *filter(None, [self._push_constants]))
            for parameter in resource.parameters
        ]
        declared = (*before.entry.bindings, *after.entry.bindings)
        self.free_binding_number = 1 + max((b.binding for b in declared if not b.set), default=-1)

    @property
    def has_outputs(self) -> bool:
        return bool(self._outputs)

    def _add_outputs(self, binding: types.Binding, resources: Sequence[_Resource]) -> None:
        if isinstance(binding.element, types.Image) and binding.element.multisampled:
            raise CannotRunError(f"the multisample image '{binding.name}' is writable")
        for index, resource in enumerate(resources):
            assert not isinstance(resource, SamplerResource)
            self._outputs[binding.set, binding.binding, index] = resource

    def _create_resources(
        self, binding: types.Binding, structs: Sequence[types.StructLayout], resize_rate: float
    ) -> list[_Resource]:
        kind, count = binding.descriptor_type, binding.count or RUNTIME_DESCRIPTOR_COUNT
        if kind in ("acceleration_structure", "other") or count > _MAX_DESCRIPTORS:
            raise CannotRunError(f"'{binding.name}' needs {count} descriptors of type {kind}")
        names = [binding.name + f"[{index}]" * (count > 1) for index in range(count)]
        compares = (binding.set, binding.binding) in self._comparisons
        match type := binding.element:
            case types.Image():
                return [ImageResource(name, type, "sample" in kind, compares) for name in names]
            case types.StructRef():
                return [BufferResource(name, type, structs, resize_rate) for name in names]
        return [self._create_sampler(compares) for _ in names]

    def _create_sampler(self, compares: bool) -> SamplerResource:
        """Consecutive samplers differ, so that using the wrong one changes a result."""
        is_linear, address_mode = next(self._sampler_states)
        is_linear &= not self._has_integer_image
        return SamplerResource(
            Descriptor(is_linear=is_linear, compares=compares, address_mode=address_mode)
        )

    def create_bindings(self, inputs: Inputs) -> dict[tuple[int, int], Binding]:
        return {
            key: Binding(
                binding.descriptor_type,
                [resource.create_descriptor(inputs) for resource in resources],
                binding.input_attachment_index or 0,
            )
            for key, (binding, resources) in self._bindings.items()
        }

    def pack_push_constants(self, inputs: Inputs) -> bytes:
        return self._push_constants.pack(inputs).tobytes() if self._push_constants else b""

    def get_initial_results(self, bindings: Mapping[tuple[int, int], Binding]) -> Results:
        results: Results = {}
        for key in self._outputs:
            data, texture, *_ = bindings[key[:2]].descriptors[key[2]]
            content = texture.levels[0] if texture else data
            assert content is not None
            results[key] = content
        return results

    def decode(self, results: Results) -> Outputs:
        outputs: Outputs = {}
        for key, resource in self._outputs.items():
            outputs |= resource.decode(results[key], f" (set {key[0]}, binding {key[1]})")
        return outputs


def _require_compatible_bindings(
    old: Mapping[tuple[int, int], list[types.Binding]],
    new: Mapping[tuple[int, int], list[types.Binding]],
) -> None:
    """A pass may add resources, or stop using some. After one that moves them, no layout fits."""

    def get_layout(binding: types.Binding) -> object:
        image = binding.element if isinstance(binding.element, types.Image) else None
        return binding.descriptor_type, binding.count, image and (image.dimension, image.arrayed)

    removed, added = (
        {a[key][0].name for key in a.keys() - b.keys()} for a, b in ((old, new), (new, old))
    )
    shared_keys = old.keys() & new.keys()
    if (removed and added) or any(
        get_layout(old[k][0]) != get_layout(new[k][0]) for k in shared_keys
    ):
        raise CannotRunError("the pass changed its bindings")
