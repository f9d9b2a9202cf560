"""The types of a configuration."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Stage = Literal[
    "vertex", "fragment", "compute", "geometry", "tesscontrol", "tesseval", "task", "mesh",
    "raygen", "intersect", "anyhit", "closest", "miss", "callable", "library",
]  # fmt: skip
Env = Literal[
    "vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3", "vulkan1.4",
    "spirv1.0", "spirv1.1", "spirv1.2", "spirv1.3", "spirv1.4", "spirv1.5", "spirv1.6",
]  # fmt: skip
BudgetKey = Literal["instructions", "registers", "spills", "occupancy", "code_bytes"]
Scalar = bool | int | float | str
Table = dict[str, Any]


class Settings(Struct, frozen=True):
    """Every setting, with its default. Each is legal in every settings layer."""

    language: str | None = None
    compiler: str | None = None
    stage: Stage | None = None
    entry: str | Annotated[list[str], Meta(min_length=1)] | None = None
    shader_model: Annotated[str, Meta(pattern=r"^6[._][0-9]{1,2}$")] | None = None
    env: Env = "vulkan1.2"
    optimize: Literal["performance", "none"] = "performance"
    debug: Literal["none", "names", "lines", "source"] = "none"
    warnings: Literal["show", "error", "hide"] = "show"
    include: list[str] = []
    defines: dict[str, Scalar] = {}
    args: list[str] = []
    emit: Annotated[list[str], Meta(min_length=1)] = field(default_factory=lambda: ["spv"])
    output: str = "{target}/{dir}/{name}{.entry}{.permutation}.{ext}"
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 60.0
    passes: dict[str, Table] = {}
    emitters: dict[str, Table] = {}
    budget: dict[BudgetKey, Annotated[int, Meta(ge=0)]] = {}


# The keys that each kind of table has in addition to the settings.
IMPORT_KEYS = {"shaders": list[Table], "override": list[Table], "pipelines": list[Table]}
TOP_KEYS = {
    "targets": Annotated[list[str], Meta(min_length=1)],
    "out": str,
    "plugins": list[str],
    "import": list[str],
    "vars": dict[str, str],
    "target": dict[str, Table],
    "profile": dict[str, Table],
    "bundles": dict[str, Table],
    **IMPORT_KEYS,
}
OVERRIDE_KEYS = {
    "files": list[str],
    "exclude": list[str],
    "skip": list[dict[str, Scalar | list[Scalar]]],
}
GROUP_KEYS = {**OVERRIDE_KEYS, "permutations": Table}
TARGET_KEYS = {"description": str, "extends": str, "facts": Table}
PIPELINE_KEYS = {"stages": Annotated[list[str], Meta(min_length=1)]}  # it has no settings


class SettingsLayer(Struct, frozen=True, eq=False):
    """The settings of the table at `key` in `file`."""

    file: str
    key: str
    settings: Table

    def __str__(self) -> str:
        return f"{self.file}: {self.key or 'top level'}"


class Pattern(Struct, frozen=True):
    """A `glob` relative to a literal `directory`, which is empty or ends in a slash."""

    directory: str
    glob: str
    alternatives: tuple[str, ...]  # `glob` with its braces expanded


type SkipRule = dict[str, frozenset[str]]
"""Matches a permutation that has one of the values of each listed axis."""


class Selection(Struct, frozen=True):
    """An `[[override]]`: settings and skip rules for the files that its patterns match."""

    layer: SettingsLayer
    files: tuple[Pattern, ...]
    exclude: tuple[Pattern, ...] = ()
    skip: tuple[SkipRule, ...] = ()


class Group(Selection, frozen=True):
    """A `[[shaders]]` table. One whose `files` name an axis becomes a group for each value."""

    axes: dict[str, dict[str, SettingsLayer]] = {}  # each axis's values, with their settings
    is_implicit: bool = False


class Pipeline(Struct, frozen=True):
    """The `[[pipelines]]` table at `key` in `file`. `stages` are relative to the project root."""

    file: str
    key: str
    stages: tuple[str, ...]


class Target(Struct, frozen=True):
    description: str
    facts: Table  # plugins declare facts, so these are validated after the plugins have loaded
    generation: tuple[SettingsLayer, ...]  # applied before the project's top level
    project: tuple[SettingsLayer, ...]  # applied after it


class Config(Struct, frozen=True):
    file: str
    out: str
    plugins: tuple[str, ...]
    top: SettingsLayer
    targets: dict[str, Target]
    selected_targets: tuple[str, ...]
    groups: tuple[Group, ...]
    overrides: tuple[Selection, ...]
    pipelines: tuple[Pipeline, ...]
    profile: tuple[SettingsLayer, ...]
    layers: tuple[SettingsLayer, ...]  # every layer, including unused ones
    bundles: dict[str, Table]  # the options of each enabled bundler
    fact_tables: tuple[tuple[str, str, Table], ...]  # the file, key and content of each `facts`

    def get_layers(self, target: str) -> tuple[SettingsLayer, ...]:
        """Return the layers that are applied before a group's."""
        return *self.targets[target].generation, self.top, *self.targets[target].project


def as_text(value: Scalar) -> str:
    """Return the value of a define or an axis as the preprocessor receives it."""
    return str(int(value) if isinstance(value, bool) else value)
