"""Module formats."""

from abc import ABC, abstractmethod

from gpubuild.api.component import Component
from gpubuild.ir import Module, UnsupportedModuleError


class Format(Component, ABC):
    """The codec, optimizer and validator of one module format, such as "spirv" or "llvm"."""

    def decode(self, module: bytes) -> Module:
        """Return the IR of the valid `module`. A format without a codec runs no passes.

        Raise `UnsupportedModuleError` for a construct that the codec does not support.
        """
        raise UnsupportedModuleError(f"the format '{self.name}' has no codec")

    def encode(self, module: Module) -> bytes:
        """Return the bytes of `module`, which `decode` returned and passes may have edited."""
        raise UnsupportedModuleError(f"the format '{self.name}' has no codec")

    @abstractmethod
    def optimize(self, module: bytes) -> bytes:
        """Return `module` optimized for performance. Raise `ShaderError` on failure."""

    def flatten(self, module: bytes) -> bytes:
        """Return `module` optimized and with its calls inlined, for a pass that `needs_ssa`."""
        return self.optimize(module)

    @abstractmethod
    def validate(self, module: bytes) -> str | None:
        """Return the reason why `module` is invalid, or None if it is valid."""

    def validate_env(self, module: bytes, env: str) -> str | None:
        """Return the reason why `env` cannot load the otherwise valid `module`, or None."""
        return None

    @abstractmethod
    def strip(self, module: bytes, debug: str) -> bytes:
        """Return `module` with only the debug information that the setting `debug` selects."""
