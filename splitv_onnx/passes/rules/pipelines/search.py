"""Finding where a graph's columns end, and choosing how to write each such place."""

import graphlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import bodies
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET
from splitv_onnx.graph.internals import readers
from splitv_onnx.graph.ml import ML_DOMAIN
from splitv_onnx.graph.walking import all_nodes, is_op, standard_opset
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import keep_checks
from splitv_onnx.passes.rewrite.rule import Decline, Finding, Plan
from splitv_onnx.passes.rules.pipelines import costs
from splitv_onnx.passes.rules.pipelines.columns import TEXT, is_one_hot
from splitv_onnx.passes.rules.pipelines.drafts import Draft, End, drafts_of, node_cost
from splitv_onnx.passes.rules.pipelines.layers import Layer, read_layer
from splitv_onnx.passes.rules.pipelines.reading import READERS, read
from splitv_onnx.passes.rules.pipelines.reading.state import Reading, Unread
from splitv_onnx.passes.rules.pipelines.rewriting import MADE_HERE, Rewrite, why_not_writable
from splitv_onnx.passes.rules.pipelines.writing.matrices import Style
from splitv_onnx.passes.rules.pipelines.writing.scales import Scales
from splitv_onnx.targets.emitting import Target

PIPELINE_OPS = frozenset(op_type for domain, op_type in READERS if domain == ML_DOMAIN)
_BATCHES = (1, 64, 1024)
_NOISE = 0.02
"""The share of its time that a model may lose at one batch size, for a gain at another."""
_LEAST_GAIN = 0.05
"""Of the time of the nodes that go."""
_WIDE_ROWS = 1.3
"""One-hots that are copied from tables leave the cache, and take so much longer than the rates say."""
_WIDE_ONE_HOT = 64
_QUANTIZED = ("Conv", "Gemm", "MatMul")
_WORTH_A_REASON = 6
"""Fewer nodes are no lanes."""


def _is_pipeline_op(node: ir.Node) -> bool:
    return node.domain == ML_DOMAIN and node.op_type in PIPELINE_OPS


def _is_wide_one_hot(node: ir.Node) -> bool:
    """Only this is worth bringing an encoder into a model that has none."""
    depth = facts.dim_of(node.outputs[0], -1) if is_op(node, "OneHot") else None
    return isinstance(depth, int) and depth >= _WIDE_ONE_HOT


def search(changed: Sequence[ir.Node], context: Context) -> Iterator[Finding]:
    if not changed:
        return
    scope = context.scope(changed[0])
    nodes = list(filter(context.is_live, scope.graph))
    is_bare = context.target is Target.PORTABLE or context.is_on_card
    starts = (n for n in nodes if _is_pipeline_op(n) or (not is_bare and _is_wide_one_hot(n)))
    first = next(starts, None)
    if first is None:
        return
    reason = why_not_writable(
        context.model, list(filter(context.is_live, all_nodes(context.model)))
    )
    if scope.in_function:
        reason = "its columns are in a local function"
    elif (standard_opset(scope.opsets) or 0) < INTEGER_CONSTANTS_OPSET:
        reason = f"the opset is below {INTEGER_CONSTANTS_OPSET}; pass --opset"
    if reason:
        yield from [(first, Decline(reason))] * (len(nodes) >= _WORTH_A_REASON)
        return
    earlier = {node: [n for n in node.predecessors() if n.graph is scope.graph] for node in nodes}
    yield from Survey(list(graphlib.TopologicalSorter(earlier).static_order()), context).findings()


class Survey:
    def __init__(self, nodes: list[ir.Node], context: Context) -> None:
        self._nodes, self._context = nodes, context
        is_custom, opset = context.target is Target.CUSTOM, context.opset(nodes[0])
        self.reading = read(nodes, context)
        self._layers: dict[ir.Node, Layer] = {}
        self._fixed_weights: dict[ir.Node, str] = {}
        self._find_layers(opset)
        if cuts := set(filter(self._is_worth_sharing, self.reading.grids)):
            self.reading = read(nodes, context, cuts)
        # A model with our ops in it is quantized before, and one with no such layer gains nothing.
        may_be_quantized = not is_custom and any(is_op(node, *_QUANTIZED) for node in nodes)
        scales = Scales(self.reading if may_be_quantized else None)
        self.style = Style(opset, is_custom and opset >= bodies.OLDEST_OPSET, scales)
        self._whole = _cost_of_a_run(context.model, self.reading, [*self._layers])
        self._lost = np.zeros(2)

    def _find_layers(self, opset: int) -> None:
        for node in (node for node in self._nodes if node not in self.reading.records):
            try:
                reads_columns = node.inputs and node.inputs[0] in self.reading.grids
                if reads_columns and (layer := read_layer(node, opset)):
                    self._layers[node] = layer
            except Decline as reason:
                self._fixed_weights[node] = str(reason)

    def _is_needed(self, value: ir.Value) -> bool:
        """Tell whether anything but the nodes that were read, and layers, needs the value."""
        return value.is_graph_output() or any(
            node not in self.reading.records and not self._is_read_by_layer(value, node)
            for node in readers(value)
            if not is_op(node, "Shape")
        )

    def _is_read_by_layer(self, value: ir.Value, node: ir.Node) -> bool:
        return node in self._layers and value not in node.inputs[1:]

    def _is_worth_sharing(self, value: ir.Value) -> bool:
        if not self._is_needed(value) or not any(n in self.reading.records for n in readers(value)):
            return False
        return not any(map(is_one_hot, self.reading.grids[value].flat))

    def ends(self) -> Iterator[End]:
        """Yield the last ones first, since they may take the earlier ones with them."""
        grids, together = self.reading.grids, defaultdict[object, list[Layer]](list)
        for node, layer in self._layers.items():
            together[node.inputs[0], layer.matrix.dtype].append(layer)
        by_first = {layers[0].node: layers for layers in together.values()}
        for node in filter(self._context.is_live, reversed(self._nodes)):
            value = node.inputs[0] if node in by_first else node.outputs[0]
            if value is None or value not in grids or grids[value].flat[0].dtype == TEXT:
                continue
            if node in by_first:
                layers = [each for each in by_first[node] if self._context.is_live(each.node)]
                if not self.reading.is_source(value):
                    yield End(value, [layer.node for layer in layers], layers)
            elif len(node.outputs) == 1 and self._is_needed(value):
                yield End(value, [node])

    def findings(self) -> Iterator[Finding]:
        for end in self.ends():
            try:
                found: Plan | Decline | None = self._plan(end, self.style)
            except Unread as reason:
                found = Decline(f"its result {reason}")
            except Decline as reason:
                found = reason
            if found:
                yield end.nodes[0], found
        for node, why in self.reading.unread.items():
            if _is_pipeline_op(node) and self._context.is_live(node) and _is_a_lane(node):
                yield node, Decline(f"the {node.op_type} {why}")

    def _plan(self, end: End, style: Style) -> Plan | None:
        context = self._context
        rows = (context.typical_shape(end.value) or (None,))[0]
        batches = np.array([(1, each) for each in ([rows] if isinstance(rows, int) else _BATCHES)])
        whole, paying, nodes = batches @ self._whole, list[tuple[float, Array, Draft]](), 0
        is_one_hot_end = self._gives_one_hots(end)
        for draft in drafts_of(end, self.reading, style):
            if not nodes and not any(map(_is_pipeline_op, draft.region.records)) and not draft.keys:
                return None  # `batch` knows such lanes better.
            nodes = max(nodes, len(draft.region.records))
            old, new = draft.old_cost(), draft.new_cost()
            new[1] *= _WIDE_ROWS if is_one_hot_end and draft.keys else 1
            gain, share = batches @ (old - new), float((batches @ (old - new) / whole).sum())
            is_harmless = (batches @ self._lost - gain <= _NOISE * whole).all()
            if share > 0 and is_harmless and (gain > _LEAST_GAIN * (batches @ old)).any():
                paying.append((float(np.prod(np.maximum(whole - gain, 1))), new - old, draft))
        if not paying and style.has_kernels:
            return self._plan(end, style._replace(has_kernels=False))
        if not paying:
            if reason := self._why_not(end, nodes):
                raise Decline(reason)
            return None
        _, change, best = min(paying, key=lambda each: each[0])
        excused = {*best.region.records, *filter(self._gives_a_constant, best.region.helpers)}
        keep_checks(context, end.nodes, [*best.program.given, *end.also_read], excused)
        self._lost += change
        return Rewrite(best)

    def _gives_one_hots(self, end: End) -> bool:
        return not end.layers and any(map(is_one_hot, self.reading.grids[end.value].flat))

    def _gives_a_constant(self, node: ir.Node) -> bool:
        return node.outputs[0] in self.reading.constants

    def _why_not(self, end: End, nodes: int) -> str | None:
        if self._gives_one_hots(end):
            for reason in filter(None, map(self._fixed_weights.get, readers(end.value))):
                return f"a layer reads its one-hot matrix, but {reason}"
            return "no linear layer reads its one-hot matrix, and the encoders build that fastest"
        if nodes >= _WORTH_A_REASON and MADE_HERE not in end.nodes[0].meta:
            is_known = isinstance((self._context.typical_shape(end.value) or (None,))[0], int)
            where = "at this batch size" if is_known else "at every batch size; try --shape"
            return f"no other form of its columns would be faster {where}"
        return None


def _is_a_lane(node: ir.Node) -> bool:
    """A classifier's last ArrayFeatureExtractor, which picks from its labels, is none."""
    data = node.inputs[0] if node.inputs else None
    return MADE_HERE not in node.meta and data is not None and facts.stored_tensor(data) is None


def _cost_of_a_run(model: ir.Model, reading: Reading, layers: list[ir.Node]) -> Array:
    """Nodes that were not read count for nothing, which errs on the side of leaving things."""
    inputs = [value for value in model.graph.inputs if not value.is_initializer()]
    texts = (facts.shape_of(v) or () for v in inputs if facts.dtype_of(v) == ir.DataType.STRING)
    words = sum(np.prod([dim for dim in shape[1:] if isinstance(dim, int)]) for shape in texts)
    feeding = np.array([costs.A_CALL + costs.AN_INPUT * len(inputs), costs.A_WORD * words], float)
    return sum(map(node_cost, [*reading.records, *layers]), feeding)
