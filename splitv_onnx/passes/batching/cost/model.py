"""What terms cost in onnxruntime: the work that each op states, times the rates."""

import copy
import enum
from collections.abc import Callable, Container, Hashable, Iterable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.passes.batching.cost.rates import CALLS, NANOSECONDS, ON_A_CARD
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.program.schedule import Cut, node_count, schedule
from splitv_onnx.passes.batching.program.shapes import Dims, Shape
from splitv_onnx.passes.batching.program.terms import Term

Cost = npt.NDArray[np.float64]
"""Nanoseconds in a small, a middling and a large run."""
Bill = npt.NDArray[np.float64]
"""A cost for each kind of work, one a row. All calls share the first, since they vary together."""
WorkOf = Callable[[str, Load], Work]
"""Gives the work of a node of a domain. It raises for an op whose cost nobody has stated."""


class Lean(enum.Enum):
    """The runs that stand in a cost's three places, when a program's spelling is chosen."""

    NONE = (0, 1, 2)
    FEW_ROWS = (0, 1, 0)
    MANY_ROWS = (2, 1, 2)


class Outline(NamedTuple):
    """All that a term's cost can depend on, and so also the key under which that is kept."""

    domain: str
    op: str
    inputs: tuple[Shape, ...]
    output: Shape
    dtype: ir.DataType
    attributes: tuple[tuple[str, Hashable], ...]
    are_constant: tuple[bool, ...]

    @classmethod
    def of(cls, term: Term) -> "Outline":
        shapes = tuple(each.shape for each in term.inputs)
        constants = tuple(each.is_constant for each in term.inputs)
        attributes = tuple(term.attributes.items())
        return cls(term.domain, term.op, shapes, term.shape, term.dtype, attributes, constants)


class Costs:
    def __init__(self, dims: Dims, work_of: WorkOf, is_on_card: bool = False) -> None:
        self._dims, self._work_of = dims, work_of
        self._rates = ON_A_CARD if is_on_card else NANOSECONDS
        self._rows = {kind: row * (kind not in CALLS) for row, kind in enumerate(self._rates)}
        self._known: dict[Outline, Bill] = {}
        self._runs = list(Lean.NONE.value)

    def leaning(self, lean: Lean) -> "Costs":
        other = copy.copy(self)
        other._runs = list(lean.value)
        return other

    def nothing(self) -> Bill:
        return np.zeros((len(self._rates), len(self._runs)))

    def work(self, outline: Outline, run: int) -> Work:
        domain, op, inputs, output, dtype, attributes, are_constant = outline
        *given, made = (self._dims.numbers(shape)[run] for shape in (*inputs, output))
        return self._work_of(domain, Load(op, given, made, dtype, dict(attributes), are_constant))

    def bill(self, term: Term) -> Bill:
        if term.is_constant:
            return self.nothing()
        outline = Outline.of(term)
        if outline not in self._known:
            bill = self.nothing()
            for run in Lean.NONE.value:
                for kind, amount in self.work(outline, run).items():
                    bill[self._rows[kind], run] += self._rates[kind] * amount
            self._known[outline] = bill
        return self._known[outline]

    def bill_of_schedule(self, steps: Iterable[Term | Cut]) -> Bill:
        bill = self.nothing()
        for step in steps:
            term = step.as_term() if isinstance(step, Cut) else step
            if count := node_count(term):
                bill += count * self.bill(term)
        return bill

    def of_program(self, roots: Iterable[Term], known: Container[Term] = ()) -> Cost:
        return total(self.bill_of_schedule(schedule(roots, known)))[self._runs]

    def cheapest(self, ways: Iterable[Term], known: Container[Term] = ()) -> Term:
        """Choose a spelling. The product lets a share gained in any run count alike."""
        return min(ways, key=lambda way: self.of_program([way], known).prod())


def total(bill: Bill) -> Cost:
    cost: Cost = bill.sum(axis=0)
    return cost
