"""Keeps each bundle in step with the outputs.

A bundle's files are manifest entries like any other. Each has a digest of the bundle's inputs, so
any later process can determine whether the bundle is still valid.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from gpubuild.api import Bundler, Output
from gpubuild.config.schema import Config, Table
from gpubuild.config.validate import convert_table, create_key_error
from gpubuild.diagnostics import Diagnostic, Phase, ShaderError
from gpubuild.engine.guarded_files import ForeignFileError
from gpubuild.engine.manifest import Entry, is_inside
from gpubuild.engine.output_directory import OutputDirectory
from gpubuild.engine.working_directory import change_directory
from gpubuild.errors import describe_unknown
from gpubuild.plan.output_names import MANIFEST
from gpubuild.plan.pass_order import get_option_fields
from gpubuild.registry.components import PluginError, attribute_errors
from gpubuild.registry.plugin_manager import PluginManager
from gpubuild.system.files import compute_digest, get_relative_path


@dataclass
class Bundle:
    bundler: Bundler
    identity: str  # covers the bundler's code and its options
    must_run: bool  # a third party's bundler may read inputs that are known only once it has run


def create_bundles(config: Config, plugin_manager: PluginManager) -> list[Bundle]:
    bundles = []
    for name, options in sorted(config.bundles.items()):
        if name not in plugin_manager.bundlers:
            message = describe_unknown("bundler", name, plugin_manager.bundlers)
            raise create_key_error(config.file, "bundles", message)
        bundler = _create_bundler(plugin_manager.bundlers[name], options, config.file)
        identity = plugin_manager.compute_digest(bundler) + repr(sorted(options.items()))
        bundles.append(Bundle(bundler, identity, plugin_manager.is_third_party(bundler)))
    return bundles


def _create_bundler(bundler_class: Any, options: Table, file: str) -> Bundler:
    key = f"bundles.{bundler_class.name}"
    option_types = {field.name: Any for field in get_option_fields(bundler_class)}
    convert_table(file, key, options, option_types, "option")
    with attribute_errors(Phase("bundler", bundler_class.name)):
        try:
            bundler: Bundler = (
                msgspec.convert(options, bundler_class) if option_types else bundler_class()
            )
            return bundler
        except msgspec.ValidationError as error:
            message = str(error).replace("`$.", "`")
    raise create_key_error(file, key, message)


def update_bundles(
    bundles: list[Bundle],
    outputs: OutputDirectory,
    planned_paths: Collection[str],
    has_failures: bool,
) -> list[Diagnostic]:
    """Write each outdated bundle, and return a diagnostic for each that could not be written.

    A bundle never mixes old and new shaders: while a job fails or an output is stale, its last
    good files stay, marked stale.
    """
    names = {bundle.bundler.name for bundle in bundles}
    for path in sorted(outputs.manifest.bundle_paths):
        if outputs.entries[path].format not in names:
            outputs.remove(path)
    if not bundles:
        return []
    entries = [entry for _, entry in sorted(outputs.entries.items()) if not entry.bundle]
    stale_path = next((entry.path for entry in entries if entry.stale), None)
    members = [
        Output(e.path, e.source, e.target, e.stage, e.entry, e.permutation, e.format, e.sha256)
        for e in entries
    ]
    encoded_members = msgspec.json.encode(members)
    diagnostics = []
    for bundle in bundles:
        bundler = bundle.bundler
        if not (has_failures or stale_path):
            key = compute_digest(bundle.identity.encode() + encoded_members)
            if not (error := _update_bundle(bundle, key, members, outputs, planned_paths)):
                continue
            message = f"cannot make the bundle '{bundler.name}': {error}"
            diagnostics.append(Diagnostic("error", message))
        elif not has_failures:
            cause = f"{stale_path} is out of date, and this run does not select it"
            message = f"the bundle '{bundler.name}' is stale and was not updated: {cause}"
            diagnostics.append(Diagnostic("warning", message))
        for entry in _get_bundle_entries(bundler, outputs):
            outputs.mark_stale(entry.path)
    return diagnostics


def _update_bundle(
    bundle: Bundle,
    key: str,
    members: list[Output],
    outputs: OutputDirectory,
    planned_paths: Collection[str],
) -> str | None:
    """Return the cause if the bundle cannot be written."""
    bundler = bundle.bundler
    entries = _get_bundle_entries(bundler, outputs)
    digest = _compute_bundle_digest(key, [entry.path for entry in entries])
    is_current = all(entry.bundle == digest and outputs.is_intact(entry) for entry in entries)
    if entries and is_current and not bundle.must_run:
        for entry in entries:
            outputs.manifest.set_entry(replace(entry, stale=False))
        return None
    try:
        _write_bundle(bundler, key, _run_bundler(bundler, members, outputs), outputs, planned_paths)
    except ForeignFileError as error:
        return f"{get_relative_path(error.file, outputs.files.root)}: {error.message}"
    except (ShaderError, PluginError, OSError) as error:
        return str(error)
    bundle.must_run = False
    return None


def _get_bundle_entries(bundler: Bundler, outputs: OutputDirectory) -> list[Entry]:
    entries = (outputs.entries[path] for path in sorted(outputs.manifest.bundle_paths))
    return [entry for entry in entries if entry.format == bundler.name]


def _compute_bundle_digest(key: str, paths: list[str]) -> str:
    """It covers the paths too, so that a bundle with a missing entry is not considered complete."""
    return compute_digest("\0".join([key, *sorted(paths)]).encode())[:32]


def _run_bundler(
    bundler: Bundler, members: list[Output], outputs: OutputDirectory
) -> dict[str, bytes]:
    def read_member(output: Output) -> bytes:
        if (data := outputs.read(output.path)) is None:
            raise ShaderError(f"{output.path} was deleted or altered; build {output.target} again")
        return data

    with change_directory(outputs.files.root), attribute_errors(Phase("bundler", bundler.name)):
        files = dict(bundler.bundle(tuple(members), read_member))
        if not all(
            isinstance(path, str) and isinstance(data, bytes) for path, data in files.items()
        ):
            raise TypeError("`bundle` must return each path as a str, and its content as bytes")
    return files


def _write_bundle(
    bundler: Bundler,
    key: str,
    files: dict[str, bytes],
    outputs: OutputDirectory,
    planned_paths: Collection[str],
) -> None:
    old_paths = {entry.path for entry in _get_bundle_entries(bundler, outputs)}
    other_paths = outputs.entries.keys() - old_paths
    reserved = {MANIFEST, *planned_paths, *(path.casefold() for path in other_paths)}
    digest = _compute_bundle_digest(key, list(files))
    entries = [
        Entry(path, "", "", "", "", {}, bundler.name, compute_digest(data), bundle=digest)
        for path, data in files.items()
    ]
    for entry in entries:  # check every file before writing any
        if not is_inside(entry.path) or entry.path.casefold() in reserved:
            problem = "leaves the output directory, or is another output's path"
            raise ShaderError(f"'{entry.path}' {problem}")
        reserved.add(entry.path.casefold())
        if not outputs.is_intact(entry):
            outputs.check_writable(entry.path)
    for path in sorted(old_paths - files.keys()):
        outputs.remove(path)
    for entry in entries:
        outputs.write(entry, files[entry.path])
