"""Creates the job for one file, with the settings that its project assigns to it."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.config.load import COMMAND_LINE
from gpubuild.config.schema import Config, Group, SettingsLayer, Table
from gpubuild.errors import ConfigError, describe_unknown
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.task import Job
from gpubuild.plan.globbing import SelectionIndex
from gpubuild.plan.job_factory import JobFactory, Variant
from gpubuild.plan.permutations import VariantFactory
from gpubuild.registry.plugin_manager import PluginManager

IR_EXTENSIONS = (".ll", ".bc", ".spv")


def create_single_job(
    source: str,
    config: Config,
    plugin_manager: PluginManager,
    files: FileStateCache,
    *,
    emit: str,
    passes: Sequence[str] | None = None,
    permutation: Mapping[str, str] = {},
) -> Job:
    """Return the job of the first permutation of `source` that has the values in `permutation`.

    `passes` replaces the target's passes, and sets their order. The last layer of
    `config.profile` must hold the settings from the command line.
    """
    settings: Table = {"emit": [emit], "output": "{entry}"}
    if source.endswith(IR_EXTENSIONS):  # only the passes may change it
        settings |= {"optimize": "none", "debug": "source"}
    if passes is not None:
        for name in sorted(set(passes) - plugin_manager.passes.keys()):
            raise ConfigError(COMMAND_LINE, describe_unknown("pass", name, plugin_manager.passes))
        settings["passes"] = {name: {"enabled": name in passes} for name in plugin_manager.passes}
    profile = *config.profile[:-1], SettingsLayer(COMMAND_LINE, "", settings), config.profile[-1]
    variant = _find_variant(source, replace(config, profile=profile, bundles={}), permutation)
    job_factory = JobFactory(config, plugin_manager, InputRecorder(files).read_for_planning)
    jobs = list(job_factory.jobs(source, variant))
    if len(jobs) != 1:
        entries = ", ".join(job.request.entry for job in jobs) or "the file has none"
        raise ConfigError(source, f"""select an entry point ({entries}): --set 'entry="NAME"'""")
    order = {name: index for index, name in enumerate(passes or ())}
    options = jobs[0].backend_options
    ordered = sorted(options.passes, key=lambda spec: order.get(spec.name, len(order)))
    return replace(jobs[0], backend_options=replace(options, passes=tuple(ordered)))


def _find_variant(source: str, config: Config, permutation: Mapping[str, str]) -> Variant:
    overrides = SelectionIndex(config.overrides).find_selections(source)
    groups = SelectionIndex(config.groups).find_selections(source)
    variants = VariantFactory(config)
    for group in *groups, Group(SettingsLayer(config.file, "", {}), ()):
        for variant in variants.iter_variants(group, overrides):
            if permutation.items() <= variant.permutation.items():
                return variant
    values = ", ".join(map("=".join, permutation.items()))
    raise ConfigError(source, f"the file has no permutation with {values}")
