"""Loads a project's configuration, its imports and the files of the GPU generations."""

import os
from collections.abc import Iterator
from importlib.util import find_spec

from gpubuild.cache.file_state import FileStateCache
from gpubuild.config import schema
from gpubuild.config.invocation import Invocation
from gpubuild.config.schema import Config, Group, Pattern, SettingsLayer, Table, Target
from gpubuild.config.tables import Axes, TableReader
from gpubuild.config.validate import (
    convert_table,
    convert_value,
    create_key_error,
    join_key,
    locate_errors,
    parse,
)
from gpubuild.config.variables import Variables
from gpubuild.errors import ConfigError, describe_unknown
from gpubuild.system.files import get_relative_path

COMMAND_LINE = "the command line"
DEFAULT_OUT = "build/shaders"
_ALL_FILES = (Pattern("", "**", ("**",)),)


def load(invocation: Invocation, files: FileStateCache, settings: Table | None = None) -> Config:
    """`settings` come from the command line, and become the last layer of `Config.profile`."""
    with locate_errors(files):
        return _Loader(invocation, files).load_config(settings)


def get_generations_directory() -> str:
    spec = find_spec("gpubuild_configs")
    assert spec and spec.origin
    return os.path.dirname(spec.origin)


class _Loader:
    def __init__(self, invocation: Invocation, files: FileStateCache) -> None:
        self._invocation, self._files = invocation, files
        self._file = file = os.path.basename(invocation.config)
        exists = files.digest(file) or os.path.lexists(invocation.config)  # as a broken link
        self._document = self._read_document(file) if exists else {}
        declared = self._document.get("vars", {})
        self._variables = Variables(
            convert_value(file, "vars", declared, dict[str, str]), invocation
        )
        self._reader = TableReader(self._variables)
        self._fact_tables: list[tuple[str, str, Table]] = []

    def load_config(self, settings: Table | None) -> Config:
        file, invocation, reader = self._file, self._invocation, self._reader
        top, keys = reader.read_layer(file, "", self._document, schema.TOP_KEYS)
        targets = reader.target_names = self._load_targets(keys.get("target", {}))
        documents = {file: keys}
        for path in reader.read_paths(file, "import", keys.get("import", [])):
            documents[path] = convert_table(path, "", self._read_document(path), schema.IMPORT_KEYS)

        def iter_tables(name: str) -> Iterator[tuple[str, str, Table]]:
            for path, document in documents.items():
                for index, table in enumerate(document.get(name, ())):
                    yield path, f"{name}[{index}]", table

        groups = [group for item in iter_tables("shaders") for group in reader.read_groups(*item)]
        if not keys.get("shaders") and "import" not in keys:
            groups.append(Group(SettingsLayer(file, "", {}), _ALL_FILES, is_implicit=True))
        all_axes: Axes = {}
        for name, values in (item for group in groups for item in group.axes.items()):
            all_axes.setdefault(name, {}).update(values)
        overrides = [reader.read_override(*item, all_axes) for item in iter_tables("override")]

        default_targets = keys.get("targets", ["generic"])
        for key, names in ("targets", default_targets), ("--target", invocation.targets):
            for name in sorted(set(names) - targets.keys()):
                raise create_key_error(file, key, describe_unknown("target", name, targets))
        profile = self._select_profile(keys.get("profile", {}))
        if settings is not None:
            profile.append(reader.read_layer(COMMAND_LINE, "", settings)[0])

        config = Config(
            file=file,
            out=self._resolve_out(keys.get("out", DEFAULT_OUT)),
            plugins=tuple(reader.read_paths(file, "plugins", keys.get("plugins", []))),
            top=top,
            targets=targets,
            selected_targets=tuple(dict.fromkeys(invocation.targets or default_targets)),
            groups=tuple(groups),
            overrides=tuple(overrides),
            pipelines=tuple(reader.read_pipeline(*item) for item in iter_tables("pipelines")),
            profile=tuple(profile),
            layers=tuple(reader.layers),
            bundles=keys.get("bundles", {}),
            fact_tables=tuple(self._fact_tables),
        )
        self._variables.check_all_referenced(file)
        return config

    def _read_document(self, file: str) -> Table:
        try:
            return parse(file, self._files.read(file))
        except OSError as error:
            self._files.digest(file)  # records the path, so that `watch` detects its creation
            raise ConfigError(file, f"cannot read the file: {error.strerror}") from None

    def _select_profile(self, tables: dict[str, Table]) -> list[SettingsLayer]:
        """`NAME?` selects a profile only if it exists, which CMake uses for its build type."""
        profiles = {
            name: self._reader.read_layer(self._file, f"profile.{name}", table)[0]
            for name, table in tables.items()
        }
        requested = self._invocation.profile
        if requested is None:
            return []
        if requested in profiles:
            return [profiles[requested]]
        if not requested.endswith("?"):
            message = describe_unknown("profile", requested, profiles)
            raise create_key_error(self._file, "--profile", message)
        return [profiles[name] for name in profiles if name.lower() == requested[:-1].lower()][:1]

    def _resolve_out(self, configured: str) -> str:
        root = self._invocation.root
        (path,) = self._reader.read_paths(self._file, "out", [configured])
        out = os.path.normpath(self._invocation.out or os.path.join(root, path))
        if os.path.join(root, "").startswith(os.path.join(os.path.realpath(out), "")):
            problem = "contains the project; use a separate output directory"
        elif os.path.isfile(out):
            problem = "is a file, not a directory"
        else:
            return out
        raise create_key_error(self._file, "out", f"'{get_relative_path(out, root)}' {problem}")

    def _read_target(self, file: str, key: str, table: Table) -> tuple[SettingsLayer, Table]:
        layer, keys = self._reader.read_layer(file, key, table, schema.TARGET_KEYS)
        self._fact_tables.append((file, join_key(key, "facts"), keys.setdefault("facts", {})))
        return layer, keys

    def _load_targets(self, tables: dict[str, Table]) -> dict[str, Target]:
        directory = get_generations_directory()
        built_in = {}
        for name in sorted(os.listdir(directory)):
            if name.endswith(".toml"):
                document = self._read_document(os.path.join(directory, name))
                layer, keys = self._read_target(f"configs/{name}", "", document)
                built_in[name[:-5]] = Target(keys["description"], keys["facts"], (layer,), ())
        declared = {
            name: self._read_target(self._file, f"target.{name}", table)
            for name, table in tables.items()
        }

        def resolve_target(name: str, descendants: tuple[str, ...]) -> Target:
            if name not in declared:
                return built_in[name]
            layer, keys = declared[name]
            parent = keys.get("extends")
            if name in descendants:
                message = f"the targets form a cycle: {' -> '.join((*descendants, name))}"
                raise create_key_error(self._file, f"{layer.key}.extends", message)
            if parent is None and name not in built_in:
                message = describe_unknown("target", name, built_in)
                raise create_key_error(
                    self._file, layer.key, f"{message} (a new target needs `extends`)"
                )
            if parent is not None and parent not in built_in | declared:
                message = describe_unknown("target", parent, built_in | declared)
                raise create_key_error(self._file, f"{layer.key}.extends", message)
            base = (
                built_in[name] if parent is None else resolve_target(parent, (*descendants, name))
            )
            description = base.description if parent is None else f"extends {parent}"
            return Target(
                keys.get("description", description),
                base.facts | keys["facts"],
                base.generation,
                (*base.project, layer),
            )

        return built_in | {name: resolve_target(name, ()) for name in declared}
