"""A decoded module, with change detection and lazy encoding."""

from contextlib import suppress

from gpubuild.api import Format
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.ir import Function, Instruction, PointerType
from gpubuild.registry.components import attribute_errors


class ModuleState:
    """`is_validated` is False for a module that becomes valid only once it is optimized."""

    def __init__(
        self, data: bytes, format: Format, is_validated: bool = True, editor: str = ""
    ) -> None:
        self.module, self._format, self._is_validated = format.decode(data), format, is_validated
        self.editor = editor  # the name of the last pass that changed it
        self._data: bytes | None = data
        self._ssa_form: ModuleState | None = None
        self._fingerprint = self.module.fingerprint()

    def detect_edits(self, pass_name: str) -> bool:
        """Return whether the module changed since the last call, and if so record `pass_name`."""
        previous, self._fingerprint = self._fingerprint, self.module.fingerprint()
        if previous == self._fingerprint:
            return False
        self.module.update_globals()
        self._fingerprint = self.module.fingerprint()
        self.editor, self._data = pass_name, None
        self._ssa_form = self if self._ssa_form is self else None
        return True

    def encode(self) -> bytes:
        """Return the module's bytes. Raise `ShaderError` if a pass made it invalid."""
        if self._data is None:
            try:
                data = self._format.encode(self.module)
                reason = self._is_validated and self._format.validate(data)
            except Exception as error:  # a pass can store any object in the IR
                reason = f"{type(error).__name__}: {error}"
            if reason:
                phase = Phase("pass", self.editor)
                invalid_ir = ShaderError(f"{phase} left invalid IR: {reason}")
                invalid_ir.phase = phase
                raise invalid_ir
            self._data = data
        return self._data

    def get_ssa_form(self, is_optimized: bool) -> ModuleState:
        """Return this state if it is in SSA form, or else an optimized and inlined copy."""
        if self._ssa_form is None:
            self._ssa_form = self
            opcodes = ("call",) if is_optimized else ("call", "alloca")
            if any(map(_needs_flattening, self.module.find(*opcodes))):
                data = self.encode()
                # An optimizer that is older than the compiler may fail; the original is then used.
                with suppress(ShaderError), attribute_errors(Phase("optimizer")):
                    copy = ModuleState(self._format.flatten(data), self._format, True, self.editor)
                    self._ssa_form = copy._ssa_form = copy
        return self._ssa_form


def _needs_flattening(instruction: Instruction) -> bool:
    """Return True for an inlinable call, and for a promotable scalar or vector variable."""
    if instruction.op == "alloca" and isinstance(instruction.type, PointerType):
        accesses = [user for user in instruction.users if user.op != "call"]
        is_promotable = bool(accesses) and all(user.op in ("load", "store") for user in accesses)
        return is_promotable and bool(instruction.type.pointee.width)
    return isinstance(instruction.callee, Function)
