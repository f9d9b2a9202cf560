"""The bundle `structs`: the shaders' blocks and bindings, declared in the host language."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from gpubuild.api import Bundler, Output, hookimpl

from ..grouping import check_path_template, create_reflection_reader, group_by_path

_EXTENSIONS = {"c": "h", "cpp": "hpp", "rust": "rs"}


@dataclass(frozen=True)
class Structs(Bundler):
    """A C, C++ or Rust struct for each block, and constants for each binding."""

    name = "structs"
    required_emitters = ("json",)
    language: Literal["c", "cpp", "rust"] = "c"
    output: str = ""  # if empty, shader_structs with the language's extension

    def __post_init__(self) -> None:
        check_path_template(self.output)

    def bundle(
        self, outputs: Sequence[Output], read: Callable[[Output], bytes]
    ) -> dict[str, bytes]:
        from .declarations import Declarations
        from .writers import write_c, write_rust

        read_reflection = create_reflection_reader(outputs, read)
        template = self.output or f"shader_structs.{_EXTENSIONS[self.language]}"
        files = {}
        for path, group in group_by_path(
            (o for o in outputs if o.format == "json"), template
        ).items():
            declarations = Declarations([(o, r) for o in group if (r := read_reflection(o))])
            is_rust, is_cpp = self.language == "rust", self.language == "cpp"
            files[path] = (
                write_rust(declarations) if is_rust else write_c(declarations, is_cpp)
            ).encode()
        return files


@hookimpl
def gpubuild_bundlers() -> list[type[Bundler]]:
    return [Structs]
