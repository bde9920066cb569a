"""Nodes on paper, which can be priced and thrown away."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.ml import EXTRACTOR, ML_DOMAIN
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import BOOL, TEXT, Dtype
from splitv_onnx.passes.rules.pipelines.costs import Size, cost_of
from splitv_onnx.passes.rules.pipelines.reading.state import dtype_of, row_shape

_ML_OPS = (EXTRACTOR, "Binarizer", "Imputer", "LabelEncoder", "Normalizer", "Scaler")


@dataclasses.dataclass(eq=False)
class Term:
    """A node's result. Unless its maker knows better, it is a matrix of `width` columns."""

    op_type: str
    inputs: Sequence["Term | Array | None"]
    width: int
    dtype: Dtype
    rows: Hashable
    """Equal for terms that have equally many."""
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    spell: Callable[..., ir.Value] | None = None
    """Takes a builder and the inputs, for a node that the fields above do not describe."""

    @property
    def size(self) -> Size:
        return Size(self.width, is_text=self.dtype == TEXT)


def _proven_rows(value: ir.Value) -> Hashable:
    return symbols.identity(facts.dim_of(value, 0)) or value


class Program:
    def __init__(self) -> None:
        self.terms: list[Term] = []
        self.given: dict[ir.Value, Term] = {}
        self._made: dict[Hashable, Term] = {}
        self._equal_rows: dict[Hashable, Hashable] = {}

    def rows_of(self, item: Term | ir.Value) -> Hashable:
        """Give something that is equal where the number of rows is proven or checked to be."""
        rows = item.rows if isinstance(item, Term) else _proven_rows(item)
        while rows in self._equal_rows:
            rows = self._equal_rows[rows]
        return rows

    def take(self, value: ir.Value) -> Term:
        shape = row_shape(value)
        term = Term("", (), math.prod(shape), dtype_of(value), self.rows_of(value))
        term = self.given.setdefault(value, term)
        return term if len(shape) == 2 else self.reshape(term, -1, term.width)

    def op(
        self,
        op_type: str,
        *inputs: Term | Array | None,
        width: int | None = None,
        dtype: Dtype | None = None,
        spell: Callable[..., ir.Value] | None = None,
        **attributes: Any,
    ) -> Term:
        """Add a node. By default its result is like its first input that is no constant."""
        first, *others = (each for each in inputs if isinstance(each, Term))
        rows = self.rows_of(first)
        for other in map(self.rows_of, others):
            if other != rows and op_type == "Concat":
                self._equal_rows[other] = rows
            elif other != rows:
                rows = object()  # One of them may have been broadcast.
        dtype = first.dtype if dtype is None else dtype
        self.terms.append(
            Term(op_type, inputs, width or first.width, dtype, rows, attributes, spell)
        )
        return self.terms[-1]

    def cast(self, term: Term, dtype: Dtype) -> Term:
        return self.op("Cast", term, dtype=dtype, to=int(ir.DataType.from_numpy(dtype)))

    def reshape(self, term: Term, *shape: int) -> Term:
        return self.op("Reshape", term, np.array(shape, np.int64))

    def transpose(self, term: Term) -> Term:
        return self.op("Transpose", term, perm=[1, 0])

    def concat(self, terms: Sequence[Term]) -> Term:
        parts = tuple(terms)
        if len(parts) > 1 and parts not in self._made:
            self._made[parts] = self.op("Concat", *parts, width=sum(t.width for t in parts), axis=1)
        return self._made.get(parts, parts[0])

    def select(self, term: Term, picks: Sequence[int]) -> Term:
        if list(picks) == list(range(term.width)):
            return term
        if (key := (term, *picks)) not in self._made:
            settings: dict[str, Any] = {"axis": 1} if term.dtype == BOOL else {}
            op_type = "Gather" if settings else EXTRACTOR
            indices = np.array(picks, np.int64)
            self._made[key] = self.op(op_type, term, indices, width=len(picks), **settings)
        return self._made[key]

    def cost(self) -> Array:
        total = np.zeros(2)
        for term in self.terms:
            inputs = (each for each in term.inputs if each is not None)
            sizes = [
                each.size if isinstance(each, Term) else Size(each.size, True) for each in inputs
            ]
            total += cost_of(term.op_type, sizes, [term.size])
        return total

    def write(self, b: Builder) -> dict[Term, ir.Value]:
        values = {term: value for value, term in self.given.items()}

        def value_of(operand: Term | Array | None) -> ir.Value | None:
            if isinstance(operand, Term):
                return values[operand]
            return None if operand is None else b.constant(operand)

        for term in self.terms:
            operands = list(map(value_of, term.inputs))
            if term.spell:
                values[term] = term.spell(b, *operands)
            else:
                domain = ML_DOMAIN if term.op_type in _ML_OPS else ""
                values[term] = b.op(term.op_type, *operands, domain=domain, **term.attributes)
        return values
