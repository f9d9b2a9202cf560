"""Analyses. Each is a snapshot of the code at its creation, so create a new one after an edit."""

from gpubuild.ir.analysis.affine import Form, Widening, widening
from gpubuild.ir.analysis.dominance import Dominators, PostDominators
from gpubuild.ir.analysis.induction import InductionVariable, induction_variables, trip_count
from gpubuild.ir.analysis.loops import Loops, NaturalLoop
from gpubuild.ir.analysis.uniformity import Uniformity
from gpubuild.ir.semantics import Scope

__all__ = [
    "Dominators", "Form", "InductionVariable", "Loops", "NaturalLoop", "PostDominators",
    "Scope", "Uniformity", "Widening", "induction_variables", "trip_count", "widening",
]  # fmt: skip
