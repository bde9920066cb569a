"""Where a model rounds, how coarsely, and what comes of rounding otherwise."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping

import ml_dtypes
import onnx
import onnx_ir as ir

from splitv_onnx.domain import table
from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import all_nodes, all_reads, is_op, subgraphs, varying_values
from splitv_onnx.splits.reading import is_split

SINGLE = 2.0**-23
"""A step is the distance from 1 to a type's next number. This is float32's."""
_NUDGE_STEPS, _NARROW_NUDGE_STEPS = 16, 2
"""Several times a node's true error. onnxruntime sums narrow types in float32."""
_NUDGE = """
    wide = Cast <to = 1> (exact)
    magnitude = Abs (wide)
    largest = Constant <value = float {{3e38}}> ()
    is_finite = Less (magnitude, largest)
    zero = Constant <value = float {{0}}> ()
    size = Where (is_finite, magnitude, zero)
    mean = ReduceMean <keepdims = 0> (size)
    most = Constant <value = float {{{floor}}}> ()
    floor = Min (mean, most)
    scale = Add (size, floor)
    share = RandomUniformLike <low = -{share:.9f}, high = {share:.9f}, seed = {seed}.0> (wide)
    error = Mul (scale, share)
    sum = Add (wide, error)
    nudged = Cast <to = {dtype}> (sum)
"""


@functools.cache
def step_of(dtype: ir.DataType) -> float:
    if not dtype.is_floating_point():
        return 0.0
    return float(ml_dtypes.finfo(dtype.numpy()).eps)  # type: ignore[no-untyped-call]


def has_same_arithmetic(before: ir.Model, after: ir.Model) -> bool:
    """Tell whether onnxruntime will take the same float32 steps in both."""
    are_kernels_exact = all(map(table.is_exact, table.our_nodes(after)))
    return are_kernels_exact and _arithmetic(before) == _arithmetic(after)


def _arithmetic(model: ir.Model) -> Counter[object]:
    """A stored weight is packed ahead, for another order of summing than a computed one gets."""
    return Counter(
        (node.op_type, *(v.name for v in node.inputs if v and facts.stored_tensor(v) is not None))
        if not has_trait(node, Trait.APPROXIMATE | Trait.REDUCES)
        else node.op_type
        for node in all_nodes(model)
        if _may_vary(node, model) and any(map(_step, node.outputs))
        if node.op_identifier() not in model.functions and not any(subgraphs(node))
    )


def _computes(node: ir.Node, model: ir.Model) -> bool:
    if has_trait(node, Trait.MOVES_DATA | Trait.LOGICAL) or is_split(node, model):
        return False
    if is_op(node, "Cast", "CastLike"):
        return _step(node.outputs[0]) > max(SINGLE, _step(node.inputs[0]))
    return not is_op(node, "Constant", "ConstantOfShape", "Shape", "Size")


def _may_vary(node: ir.Node, model: ir.Model) -> bool:
    """Plain elementwise arithmetic has one right result."""
    is_plain = has_trait(node, Trait.ELEMENTWISE) and not has_trait(node, Trait.APPROXIMATE)
    return not (is_plain or is_op(node, "Cast", "CastLike")) and _computes(node, model)


def _step(value: ir.Value | None) -> float:
    dtype = value and (facts.dtype_of(value) or value.dtype)
    return SINGLE if dtype is None else step_of(dtype)


class Rounding:
    """The model must have been analysed."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._step_within = functools.cache(self._find_step_within)

    @functools.cached_property
    def steps(self) -> Mapping[str, float]:
        """For each output, the step of the narrowest type that it is computed in, or else 0."""
        found: dict[ir.Value, float] = {}
        for node in self._model.graph:
            steps = [self._own_step(node), *(found.get(value, 0.0) for value in all_reads(node))]
            if not is_op(node, "Shape", "Size"):
                found |= dict.fromkeys(node.outputs, max(steps))
        return {str(value.name): found.get(value, 0.0) for value in self._model.graph.outputs}

    def nudge(self, proto: onnx.ModelProto) -> None:
        """Make the model's proto add a random rounding error wherever one may arise."""
        wanted = {str(value.name): (node, value) for node, value in self._rounded()}
        added: list[onnx.NodeProto] = []
        for stored in proto.graph.node:
            for index, name in enumerate(stored.output):
                if name in wanted:
                    stored.output[index] = f"{name}/nudge/exact"
                    added += self._nudge_nodes(*wanted[name], seed=len(added))
        proto.graph.node.extend(added)

    def _own_step(self, node: ir.Node) -> float:
        if not _computes(node, self._model):
            return 0.0
        bodies = [body for _, body in subgraphs(node)]
        if (function := self._model.functions.get(node.op_identifier())) is not None:
            bodies.append(function.graph)
        if bodies and not any(map(self._step_within, bodies)) and table.is_exact(node):
            return 0.0
        return max([*map(_step, node.outputs), *map(self._step_within, bodies)], default=0.0)

    def _find_step_within(self, body: ir.Graph) -> float:
        return max(map(self._own_step, body), default=0.0)

    def _rounded(self) -> Iterator[tuple[ir.Node, ir.Value]]:
        """Leave out what follows from shapes and constants alone, which is often a length."""
        varying = varying_values(self._model.graph)
        for node in (node for node in self._model.graph if not varying.isdisjoint(node.outputs)):
            step = self._own_step(node)
            if step > SINGLE or (step and _may_vary(node, self._model)):
                types = ((value, facts.dtype_of(value)) for value in node.outputs)
                yield from ((node, v) for v, t in types if t and t.bitwidth >= 16 and step_of(t))

    def _nudge_nodes(self, node: ir.Node, value: ir.Value, seed: int) -> list[onnx.NodeProto]:
        step = max(self._own_step(node), SINGLE)
        text = _NUDGE.format(
            # A sum that nearly cancels keeps the error of its terms.
            floor=float(not has_trait(node, Trait.ELEMENTWISE) and not is_op(node, "Softmax")),
            share=step * (_NARROW_NUDGE_STEPS if step > SINGLE else _NUDGE_STEPS),
            seed=seed,
            dtype=int(facts.dtype_of(value) or 0),
        )
        nodes = list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node)
        for names in (names for each in nodes for names in (each.input, each.output)):
            names[:] = [f"{value.name}" + f"/nudge/{n}" * (n != "nudged") for n in names]
        return nodes
