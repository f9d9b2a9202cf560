"""Creates the jobs of a source from its settings layers."""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from gpubuild.api import Emitter, Facts, FrontEnd, ModuleCheck, Reader, Request
from gpubuild.config.schema import Config, Settings, SettingsLayer, as_text
from gpubuild.config.settings import find_origins, merge
from gpubuild.config.validate import convert_table, create_layer_error, join_key
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.errors import ConfigError, describe_unknown
from gpubuild.pipeline.component_options import configure_emitter
from gpubuild.pipeline.task import BackendOptions, EmitterSpec, Job, Tool
from gpubuild.plan import output_names
from gpubuild.plan.output_names import get_extension
from gpubuild.plan.pass_order import create_pass_specs, get_option_types
from gpubuild.plan.pipelines import is_pipeline_stage
from gpubuild.registry.components import attribute_errors
from gpubuild.registry.plugin_manager import PluginManager

type _Layers = tuple[SettingsLayer, ...]


class Variant(NamedTuple):
    """One permutation of a source for one target, with its settings layers."""

    permutation: dict[str, str]
    target: str
    layers: _Layers


class _ResolvedSettings(NamedTuple):
    """The parts of a job that do not depend on its source."""

    layers: _Layers
    settings: Settings
    compiler: Tool
    backend_options: BackendOptions
    outputs: tuple[tuple[str, str], ...]  # the path template and the extension of each emitter


class JobFactory:
    """Raises `ConfigError` if `config` names something that no plugin provides."""

    def __init__(self, config: Config, plugin_manager: PluginManager, read: Reader) -> None:
        self._config, self._plugins, self._read = config, plugin_manager, read
        self._languages = {
            extension: language
            for front_end in reversed([*plugin_manager.front_ends.values()])
            for language, extensions in front_end.languages.items()
            for extension in extensions
        }
        self._get_settings = cache(merge)
        self._get_defaults = cache(self._create_defaults_layer)
        self._get_default_front_end = cache(self._find_default_front_end)
        self._get_backend_options = cache(self._create_backend_options)
        self._get_compiler = cache(self._create_compiler)
        self._get_resolved_settings = cache(self._resolve_settings)
        self._is_pipeline_stage = cache(partial(is_pipeline_stage, config.pipelines))
        self._bundled_emitters = [
            emitter
            for name in sorted(config.bundles.keys() & plugin_manager.bundlers.keys())
            for emitter in plugin_manager.bundlers[name].required_emitters
        ]
        self._fact_types = plugin_manager.get_fact_types()
        for file, key, table in config.fact_tables:
            convert_table(file, key, table, self._fact_types, "fact")
        for layer in config.layers:
            self._validate_layer(layer)

    def _validate_layer(self, layer: SettingsLayer) -> None:
        front_ends, emitters = self._plugins.front_ends, self._plugins.emitters
        for key in sorted(layer.settings.keys() & {"language", "compiler", "emit", "emitters"}):
            kind, valid_names = {
                "language": ("language", [n for f in front_ends.values() for n in f.languages]),
                "compiler": ("compiler", list(front_ends)),
                "emit": ("format", list(emitters)),
                "emitters": ("emitter", list(emitters)),
            }[key]
            for name in _as_list(layer.settings[key]):
                if name not in valid_names:
                    raise create_layer_error(layer, key, describe_unknown(kind, name, valid_names))
        for name, options in layer.settings.get("emitters", {}).items():
            key, types = f"emitters.{name}", get_option_types(type(emitters[name]))
            convert_table(layer.file, join_key(layer.key, key), options, types, "option")

    def is_shader(self, name: str, layers: _Layers) -> bool:
        """Return whether a wildcard selects the file `name`, given its settings `layers`."""
        language = self._languages.get(get_extension(name))
        if language is None:
            return False
        settings, front_end = self._get_settings(layers), self._get_default_front_end(language)
        with attribute_errors(Phase("front end", front_end.name)):
            return front_end.is_shader(name, settings.stage, self._read)

    def with_defaults(self, source: str, layers: _Layers) -> _Layers:
        """Return `layers`, preceded by the defaults of the front end that compiles `source`."""
        return self._get_defaults(self._select_front_end(source, layers)[0]), *layers

    def jobs(self, source: str, variant: Variant) -> Iterator[Job]:
        """Yield one job for each entry point of `source`."""
        permutation, target, layers = variant
        front_end, language = self._select_front_end(source, layers)
        is_stage = self._is_pipeline_stage(source)
        resolved = self._get_resolved_settings(front_end, target, layers, is_stage)
        layers, settings, compiler, options, outputs = resolved
        for request in self._create_requests(source, language, front_end, resolved):
            fields = output_names.get_template_fields(source, request.entry, permutation)
            fields["target"], fields["stage"] = target, request.stage or "unknown"
            paths = []
            for template, fields["ext"] in outputs:
                try:
                    paths.append(output_names.fill(template, fields))
                except ValueError as error:
                    raise self.create_setting_error(
                        layers, "output", f"for {source}, {error}"
                    ) from None
            yield Job(
                compiler, request, permutation, target, options, tuple(paths), settings.timeout
            )

    def create_setting_error(self, layers: _Layers, key: str, message: str) -> ConfigError:
        """Return an error at the layer that last set `key`, or else at the project's top level."""
        return create_layer_error(
            find_origins(layers).get(key, [self._config.top])[-1], key, message
        )

    def _create_defaults_layer(self, front_end: FrontEnd) -> SettingsLayer:
        name = str(Phase("front end", front_end.name))
        return SettingsLayer(name, "defaults", front_end.defaults)

    def _find_default_front_end(self, language: str) -> FrontEnd:
        candidates = [f for f in self._plugins.front_ends.values() if language in f.languages]
        return next((f for f in candidates if f.languages[language]), candidates[0])

    def _select_front_end(self, source: str, layers: _Layers) -> tuple[FrontEnd, str]:
        """Return the front end and the language of `source`."""
        settings = self._get_settings(layers)
        language = settings.language or self._languages.get(get_extension(source), "")
        front_end = self._plugins.front_ends.get(settings.compiler or "")
        if not language and (front_end is None or front_end.languages):
            message = f"cannot tell the language of {source}: set `language`, or exclude the file"
            raise ConfigError(self._config.file, message)
        front_end = front_end or self._get_default_front_end(language)
        if front_end.languages and language not in front_end.languages:
            raise self.create_setting_error(
                layers, "compiler", f"'{front_end.name}' cannot compile {source}"
            )
        return front_end, language

    def _resolve_settings(
        self, front_end: FrontEnd, target: str, layers: _Layers, is_stage: bool
    ) -> _ResolvedSettings:
        layers = self._get_defaults(front_end), *layers
        # Most permutations differ only in defines, so they share their compiler and backend.
        relevant_layers = tuple(layer for layer in layers if layer.settings.keys() - {"defines"})
        compiler = self._get_compiler(front_end, relevant_layers)
        options = self._get_backend_options(front_end, target, relevant_layers, is_stage)
        settings, outputs = self._get_settings(layers), []
        for spec in options.emit:
            is_distinct = spec.name in settings.emit or "ext}" in settings.output
            template = settings.output if is_distinct else settings.output + ".{ext}"
            outputs.append((template, self._plugins.emitters[spec.name].extension or spec.name))
        return _ResolvedSettings(layers, settings, compiler, options, tuple(outputs))

    def _create_requests(
        self, source: str, language: str, front_end: FrontEnd, resolved: _ResolvedSettings
    ) -> list[Request]:
        settings = resolved.settings
        template = Request(
            path=source,
            language=language,
            stage=settings.stage,
            entry="",
            env=settings.env,
            defines=tuple(sorted((name, as_text(v)) for name, v in settings.defines.items())),
            include=tuple(dict.fromkeys(settings.include)),
            args=tuple(settings.args),
            embed_source=settings.debug == "source",
            optimize=settings.optimize != resolved.backend_options.optimize,
            shader_model=settings.shader_model,
            debug="source" if settings.debug == "source" else "lines",
        )
        with attribute_errors(Phase("front end", front_end.name)):
            try:
                entries = ["main"] if settings.stage == "library" else settings.entry
                entries = _as_list(entries or front_end.find_entries(template, self._read))
            except ShaderError:  # compiling reports the error
                entries = ["main"]
            requests = [replace(template, entry=entry) for entry in dict.fromkeys(entries)]
            if settings.stage is None and "stage}" in settings.output:
                return [replace(r, stage=front_end.find_stage(r, self._read)) for r in requests]
        return requests

    def _create_compiler(self, front_end: FrontEnd, layers: _Layers) -> Tool:
        args, message = tuple(self._get_settings(layers).args), ""
        with attribute_errors(Phase("front end", front_end.name)):
            try:
                front_end.check_args(args)
            except ValueError as error:
                message = str(error) or "the options are invalid"
        if message:
            raise self.create_setting_error(layers, "args", message)
        return Tool(front_end.name, self._plugins.compute_front_end_digest(front_end, args))

    def _create_backend_options(
        self, front_end: FrontEnd, target: str, layers: _Layers, is_stage: bool
    ) -> BackendOptions:
        plugins, settings, format = self._plugins, self._get_settings(layers), front_end.format
        if format not in plugins.formats:
            message = describe_unknown("module format", format, plugins.formats)
            raise self.create_setting_error(
                layers, "compiler", f"'{front_end.name}' has an {message}"
            )
        passes = create_pass_specs(settings.passes, format, plugins, self._config.file)
        has_early_pass = any(plugins.passes[spec.name].before_optimizer for spec in passes)
        bundled = (n for n in self._bundled_emitters if format in plugins.emitters[n].formats)
        emitters = (plugins.emitters[name] for name in dict.fromkeys([*settings.emit, *bundled]))
        return BackendOptions(
            format=Tool(format, plugins.compute_digest(plugins.formats[format])),
            env=settings.env,
            optimize="none" if front_end.optimizes and not has_early_pass else settings.optimize,
            passes=passes,
            facts=self._create_facts(target),
            debug=settings.debug,
            emit=tuple(self._create_emitter_spec(e, front_end, layers) for e in emitters),
            warnings=settings.warnings,
            checks=tuple(
                Tool(name, plugins.compute_digest(check))
                for name, check in sorted(plugins.checks.items())
                if format in check.formats and (is_stage or isinstance(check, ModuleCheck))
            ),
        )

    def _create_facts(self, target: str) -> Facts:
        facts = convert_table("", "", self._config.targets[target].facts, self._fact_types)
        plugin_facts = {name: facts.pop(name) for name in facts.keys() - Facts.__annotations__}
        # The build log stores them untyped, so they must compare equal after a round trip.
        plain_facts = msgspec.msgpack.decode(msgspec.msgpack.encode(plugin_facts))
        return Facts(**facts, plugin_facts=tuple(sorted(plain_facts.items())))

    def _create_emitter_spec(
        self, emitter: Emitter, front_end: FrontEnd, layers: _Layers
    ) -> EmitterSpec:
        available_formats = front_end.format, *front_end.direct_formats
        format = next((name for name in emitter.formats if name in available_formats), None)
        if format is None:
            message = f"'{emitter.name}' cannot be made from what '{front_end.name}' compiles"
            raise self.create_setting_error(layers, "emit", message)
        options = self._get_settings(layers).emitters.get(emitter.name, {})
        try:
            emitter = configure_emitter(emitter, options)
        except msgspec.ValidationError as error:
            key = f"emitters.{emitter.name}"
            layer = next(layer for layer in reversed(layers) if "emitters" in layer.settings)
            raise create_layer_error(layer, key, str(error)) from None
        digest = self._plugins.compute_emitter_digest(emitter, format)
        if format == front_end.format:
            return EmitterSpec(emitter.name, digest, options)
        return EmitterSpec(emitter.name, digest, options, format, emitter.get_compiler_args())


def _as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
