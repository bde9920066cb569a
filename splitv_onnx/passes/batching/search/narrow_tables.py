"""Reading a joined table of single numbers by GatherElements, which wins back the check of its ids.

It is six times as fast as Gather. But on a card it leaves stale memory for an id outside the table,
where Gather gives 0. So the table gets a 0 at the place to which bad ids are sent, and a wider table
must be there to refuse them on the CPU.
"""

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import joined
from splitv_onnx.passes.batching.cost.model import Costs
from splitv_onnx.passes.batching.program.respelling import Results, has_one_dynamic_axis, respelt
from splitv_onnx.passes.batching.program.schedule import in_order_of_need
from splitv_onnx.passes.batching.program.shapes import product
from splitv_onnx.passes.batching.program.terms import TABLE, Program, Term

_OLDEST_OPSET = 11


def quickest(program: Program, costs: Costs, results: Results) -> dict[ir.Value, Term]:
    checks = {t: check for t in in_order_of_need(results.values()) if (check := _check_before(t))}
    wide = {lookup for lookup in checks if lookup.inputs[0].shape[1:]}
    refused = {checks[lookup] for lookup in wide}
    narrow = {lookup for lookup, check in checks.items() if check in refused} - wide
    if not narrow or program.opset < _OLDEST_OPSET:
        return dict(results)

    def cheaper(old: Term, new: Term) -> Term:
        if old in narrow and has_one_dynamic_axis(new):
            return costs.cheapest([new, _by_elements(program, new)], new.inputs)
        # The Div of lifted rows would stand between two Reshapes.
        is_lowered = old.op == "Reshape" and not narrow.isdisjoint(old.inputs[0].inputs)
        return program.without_last_view(new) if is_lowered else new

    return respelt(program, results, cheaper)


def _check_before(lookup: Term) -> Term | None:
    """Give the Where that sends a lookup's bad ids to just past the end of its joined table."""
    if lookup.op != "Gather" or lookup.inputs[0].op != TABLE:
        return None
    table, ids = lookup.inputs
    while ids.op in ("Reshape", "Transpose"):
        ids = ids.inputs[0]
    return ids if ids.op == "Where" and (ids.inputs[2].array() == table.shape[0]).all() else None


def _by_elements(program: Program, lookup: Term) -> Term:
    (table, ids), flat = lookup.inputs, (product(lookup.shape),)
    (rows,) = table.shape
    assert isinstance(rows, int)

    def with_zero() -> ir.TensorProtocol:
        zero = ir.tensor(np.zeros(1, table.dtype.numpy()))
        return joined.join([table.attributes["make"](), zero], [rows + 1])

    longer = program.op(TABLE, (), (rows + 1,), table.dtype, make=with_zero)
    picked = program.op("GatherElements", [longer, program.reshape(ids, flat)], flat, axis=0)
    return program.reshape(picked, lookup.shape)
