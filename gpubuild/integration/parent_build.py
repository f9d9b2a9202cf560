"""The exchange with a parent build system: its MAKEFLAGS, and the stamp, depfile and input list."""

import os
import stat

from gpubuild.system.host import IS_LINUX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.cache.file_state import FileState
    from gpubuild.events import BuildOptions


def get_make_flags() -> str:
    return os.environ.get("CARGO_MAKEFLAGS") or os.environ.get("MAKEFLAGS", "")


def get_make_letters() -> str:
    """Return Make's single-letter options, such as "n" under `make -n`."""
    first_word = os.environ.get("MAKEFLAGS", "").partition(" ")[0]
    return first_word if first_word.isalpha() else ""


def is_make_dry_run() -> bool:
    """Make runs a recipe with `+` even under -n, -q and -t, and expects it to write nothing."""
    return not {"n", "q", "t"}.isdisjoint(get_make_letters())


def export_make_flags(flags: str) -> str:
    """Return `flags` for another process, which does not inherit the jobserver's descriptors."""
    words = flags.split(" ")
    for index, word in enumerate(words):
        option, _, descriptors = word.partition("=")
        reader, _, writer = descriptors.partition(",")
        is_jobserver = IS_LINUX and option in ("--jobserver-auth", "--jobserver-fds")
        if is_jobserver and _is_inherited_pipe(reader) and _is_inherited_pipe(writer):
            words[index] = f"--jobserver-auth=fifo:/proc/{os.getpid()}/fd/{reader}"
    return " ".join(words)


def _is_inherited_pipe(number: str) -> bool:
    """Make closes its pipe for a recipe without `+`, and the number may have been reused."""
    try:
        is_inherited = (descriptor := int(number)) > 2 and os.get_inheritable(descriptor)
        return is_inherited and stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    except OSError, ValueError, OverflowError:
        return False


class ParentBuildFiles:
    """Create it before the build. Relative paths in `options` are in the working directory."""

    def __init__(self, options: BuildOptions) -> None:
        self._writer = None
        if options["depfile"] or options["stamp"] or options["list_inputs"]:
            from gpubuild.integration.depfile import StampWriter

            self._writer = StampWriter(options["depfile"], options["stamp"])

    @property
    def is_required(self) -> bool:
        return self._writer is not None

    def write(
        self, root: str, out: str, file_states: dict[str, FileState], is_ok: bool
    ) -> list[str] | None:
        """Write the stamp and the depfile of a completed build, and return its inputs."""
        if not self._writer:
            return None
        from gpubuild.integration.dependencies import Dependencies

        try:
            dependencies = Dependencies(root, out, file_states, self._writer.directories)
            self._writer.write_stamp(dependencies, os.path.join(out, "manifest.json"), is_ok)
        except BaseException:
            self.discard()
            raise
        return dependencies.inputs

    def discard(self) -> None:
        """Remove the stamp, because the build did not complete."""
        if self._writer:
            self._writer.remove_stamp()
