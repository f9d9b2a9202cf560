"""The bundle `template`: host code in an engine's own format, from a Jinja2 template."""

import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from gpubuild.api import Bundler, Output, ShaderError, hookimpl

from ..toolchain.identifiers import Scope, create_identifier, format_c_array, format_c_string
from ..toolchain.source_text import decode
from .grouping import check_path_template, create_reflection_reader, get_fields, group_by_path

if TYPE_CHECKING:
    from gpubuild.reflection import Reflection

_FILTERS = {
    "identifier": create_identifier,
    "c_string": format_c_string,
    "c_bytes": partial(format_c_array, element_size=1),
    "c_words": partial(format_c_array, element_size=4),
}


@dataclass(frozen=True)
class Template(Bundler):
    """Files rendered from a Jinja2 template, with the modules, permutations and reflection."""

    name = "template"
    required_emitters = ("json",)
    template: str
    output: str
    format: str = "spv"

    def __post_init__(self) -> None:
        check_path_template(self.output)

    def tools(self) -> Iterable[str]:
        return [self.template]

    def bundle(
        self, outputs: Sequence[Output], read: Callable[[Output], bytes]
    ) -> dict[str, bytes]:
        import jinja2

        environment = jinja2.Environment(
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(_FILTERS)
        with open(self.template, "rb") as file:
            text = decode(file.read())
        read_reflection = create_reflection_reader(outputs, read)
        groups = group_by_path((o for o in outputs if o.format == self.format), self.output)
        contexts = {path: _create_context(groups[path], read, read_reflection) for path in groups}
        try:
            template = environment.from_string(text)
            return {path: template.render(context).encode() for path, context in contexts.items()}
        except Exception as error:  # an expression in a template can raise anything
            frames = traceback.extract_tb(error.__traceback__)
            lines = [
                frame.lineno for frame in frames if frame.filename in ("<template>", "<unknown>")
            ]
            location = self.template + "".join(f":{line}" for line in lines[-1:])
            raise ShaderError(f"{location}: {error}") from None


def _create_context(
    outputs: list[Output],
    read: Callable[[Output], bytes],
    read_reflection: Callable[[Output], Reflection | None],
) -> dict[str, Any]:
    modules: dict[tuple[str, int], dict[str, Any]] = {}
    axes: dict[str, set[str]] = {}
    shaders, scope = [], Scope()
    for output in outputs:
        reflection = read_reflection(output)
        if (key := (output.sha256, id(reflection))) not in modules:
            data = read(output)
            modules[key] = {"index": len(modules), "data": data, "size": len(data)}
            modules[key] |= {"sha256": output.sha256, "reflection": reflection}
        for axis, value in output.permutation.items():
            axes.setdefault(axis, set()).add(value)
        extra = {"module": modules[key], "identifier": scope.declare(output.path)}
        shaders.append(msgspec.structs.asdict(output) | get_fields(output) | extra)
    fields = [set(get_fields(output).items()) for output in outputs]
    return dict(set.intersection(*fields) if fields else ()) | {
        "shaders": shaders,
        "modules": list(modules.values()),
        "axes": {axis: sorted(axes[axis], key=_get_sort_key) for axis in sorted(axes)},
    }


def _get_sort_key(value: str) -> tuple[bool, int, str]:
    is_integer = bool(re.fullmatch(r"-?[0-9]{1,18}", value))
    return not is_integer, int(value) if is_integer else 0, value


@hookimpl
def gpubuild_bundlers() -> list[type[Bundler]]:
    return [Template]
