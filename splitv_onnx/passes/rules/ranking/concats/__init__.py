"""What is linear in a Concat is a sum over its pieces, and each piece takes its cheapest form.

A repeated piece is worked on once, a constant one joins the bias, and a sum of two others merges
into their weights.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op, producer_of
from splitv_onnx.passes.rewrite.context import ALWAYS, Context
from splitv_onnx.passes.rewrite.rule import Decline, Finding, OverGraph, Rule
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.classes import Classes
from splitv_onnx.passes.rules.ranking.concats import layers, namesakes, pieces, sums
from splitv_onnx.passes.rules.ranking.repeats import graph_to_search
from splitv_onnx.passes.rules.ranking.repeats.cores import Cores
from splitv_onnx.passes.rules.ranking.repeats.tracking import Tracker

Split = layers.SplitLayer | sums.SplitSum
Planner = Callable[[Tracker, Cores], Split | None]

_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE)


def _planner(node: ir.Node, context: Context) -> Planner | None:
    """Match what needs no walk over the graph."""
    data = node.inputs[0] if is_op(node, "Gemm", "MatMul", *sums.SUMS) else None
    if data is None or facts.dtype_of(data) not in _TYPES:
        return None
    if is_op(node, *sums.SUMS):
        chain = sums.chain_to(node)
        return functools.partial(sums.plan, chain) if chain else None
    width, weights = facts.dim_of(data, -1), node.inputs[1]
    if weights is None or not (weights.is_initializer() or facts.stored_tensor(weights)):
        return None
    source = pieces.source_of(data, width, context) if isinstance(width, int) and width else None
    return functools.partial(layers.plan, node, source) if source else None


def _joins_an_expand(node: ir.Node) -> bool:
    return is_op(node, "Concat") and any(is_op(producer_of(v), "Expand") for v in node.inputs)


def _search(changed: Sequence[ir.Node], context: Context) -> Iterator[Finding]:
    near = [node for node in changed if _joins_an_expand(node) or _planner(node, context)]
    if (graph := graph_to_search(near, context)) is None:
        return
    tracker = Tracker(graph, context)
    cores, plans, classes = Cores(tracker), dict[ir.Node, Split](), Classes()
    for node in tracker.nodes:
        # A node that repeats as a whole is for the rule `repeats`, and comes back after it.
        planner = None if node in tracker.moves else _planner(node, context)
        try:
            plan = planner and planner(tracker, cores)
        except Decline as reason:
            yield node, reason
            continue
        if plan:
            plans[node] = plan
            classes.join([node, *(join.source.concat for join in plan.join.joins())])
    makers = (piece.value.producer() for plan in plans.values() for piece in plan.join.pieces())
    unclear = {n: found for n in makers if n and (found := namesakes.plan(n, context))}
    if unclear:
        yield from unclear.items()  # Their Concats then come back, with more known of them.
        return
    # A Concat goes only with all its readers, so one that gains little may ride on the others.
    families = defaultdict[object, list[ir.Node]](list)
    for node, plan in plans.items():
        if plan.changes_something():
            families[classes.of(node)].append(node)
    for nodes in families.values():
        if context.variant == ALWAYS or sum(plans[n].saving for n in nodes) > costs.node(context):
            for node in nodes:
                if all(tracker.is_current(group.repeats) for group in plans[node].groups):
                    yield node, plans[node]


RULE = Rule(
    "split-weights",
    ("Concat", "Gemm", "MatMul", *sums.SUMS),
    OverGraph(_search),
    regroups=True,
    can_lose=True,
    variants=(ALWAYS,),
)
