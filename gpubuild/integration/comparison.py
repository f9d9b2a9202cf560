"""Compares SPIR-V outputs with those of another tool or commit."""

from collections.abc import Collection, Iterable

from gpubuild.diagnostics import ShaderError
from gpubuild.ir import UnsupportedModuleError, codecs
from gpubuild.reflection import Interface, get_interface, reflect

SPIRV_MAGIC = (0x07230203).to_bytes(4, "little")

type Difference = tuple[str, str | None, str | None]  # a slot, its reference and its current value


def match_paths(outputs: Iterable[str], references: Collection[str]) -> dict[str, str]:
    """Return the reference of each output whose path ends with one.

    `a.spv` matches `T/a.spv` for each target T, and `T/sub/a.spv` only if there is no `T/a.spv`.
    """
    candidates: dict[str, list[str]] = {}
    for output in outputs:
        parts = output.split("/")
        suffixes = ("/".join(parts[start:]) for start in range(len(parts)))
        if reference := next((suffix for suffix in suffixes if suffix in references), None):
            candidates.setdefault(reference, []).append(output)
    matches: dict[str, str] = {}
    for reference, paths in candidates.items():
        depth = min(path.count("/") for path in paths)
        matches |= {path: reference for path in paths if path.count("/") == depth}
    return matches


def compare_modules(reference: bytes, current: bytes) -> list[Difference]:
    if reference == current:
        return []
    old, new = _describe_module(reference), _describe_module(current)
    if "module" in old | new:  # unequal bytes that cannot be read never count as equal
        return [("module", old.get("module", "readable"), new.get("module", "readable"))]
    return [(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def _describe_module(data: bytes) -> Interface:
    try:
        module = codecs.read("spirv", data)
        reflection = reflect(module)
    except (UnsupportedModuleError, ShaderError) as error:
        return {"module": f"unreadable: {error}"}
    except Exception:  # the codec requires a valid module, and a reference may be corrupt
        return {"module": "unreadable: it is not valid SPIR-V"}
    slots = get_interface(reflection) | {f"capability {c}": "declared" for c in module.capabilities}
    if sizes := sorted(str(e.workgroup_size) for e in reflection.entry_points if e.workgroup_size):
        slots["workgroup size"] = ", ".join(sizes)
    return slots | {f"specialization constant {c.id}": c.scalar for c in reflection.spec_constants}
