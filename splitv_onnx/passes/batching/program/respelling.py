"""Changing some terms of a finished program, and with them all that read them."""

import dataclasses
from collections.abc import Callable, Mapping

import onnx_ir as ir

from splitv_onnx.passes.batching.program.schedule import in_order_of_need
from splitv_onnx.passes.batching.program.terms import Program, Term

Results = Mapping[ir.Value, Term]


def respelt(
    program: Program, results: Results, change: Callable[[Term, Term], Term]
) -> dict[ir.Value, Term]:
    """`change` is given each term as it was, and as it is with its inputs changed."""
    new: dict[Term, Term] = {}
    for term in in_order_of_need(results.values()):
        inputs = tuple(new[each] for each in term.inputs)
        if term.op == "Reshape" and len(inputs) == 1 and has_one_dynamic_axis(inputs[0]):
            same = program.reshape(inputs[0], term.shape)
        elif inputs != term.inputs:
            same = program.add(dataclasses.replace(term, inputs=inputs))
        else:
            same = term
        new[term] = change(term, same)
    return {value: new[term] for value, term in results.items()}


def has_one_dynamic_axis(term: Term) -> bool:
    """No constant Reshape tells two of them apart again."""
    dynamic = [dim for dim in term.shape if not isinstance(dim, int)]
    return sum(len(dim.unknowns) for dim in dynamic) <= 1
