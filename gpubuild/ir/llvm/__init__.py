"""The LLVM codec. Plugins may use these helpers."""

from gpubuild.ir.llvm.disassembly import Disassembly
from gpubuild.ir.llvm.intrinsics import GENISA, base_name, demangle, intrinsic, mangle, overload
from gpubuild.ir.llvm.printer import print_module

__all__ = [
    "GENISA",
    "Disassembly",
    "base_name",
    "demangle",
    "intrinsic",
    "mangle",
    "overload",
    "print_module",
]
