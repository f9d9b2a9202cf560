"""A shader build daemon.

Build scripts call `gpubuild.build(...)`. Plugins import `gpubuild.api` and `gpubuild.ir`.
"""

__version__ = "0.1.0"
__all__ = ["BuildError", "BuildResult", "ConfigError", "build"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.build_result import BuildResult
    from gpubuild.errors import ConfigError
    from gpubuild.scripting import BuildError, build
else:

    def __getattr__(name):
        """Import the scripting API on first use, because every command imports this package."""
        from importlib import import_module

        if name in __all__:
            return getattr(import_module("gpubuild.scripting"), name)
        raise AttributeError(f"module 'gpubuild' has no attribute '{name}'")
