"""Inferring nodes in order, each from what is proven of its inputs. Declarations play no part."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from splitv_onnx.domain.table import op_of
from splitv_onnx.errors import ModelError
from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.elements import Length, as_dim, of_dim
from splitv_onnx.graph.facts import TensorType
from splitv_onnx.graph.folding import Folded, Folder
from splitv_onnx.graph.ml import ML_DOMAIN
from splitv_onnx.graph.walking import Scope, standard_opset, subgraphs
from splitv_onnx.limits import MAX_NESTING
from splitv_onnx.shapes import bodies, contrib, ml, sequences
from splitv_onnx.shapes.operands import NOTHING, Operands, Unproven, rank_only
from splitv_onnx.shapes.rules import RULES, result_dtype
from splitv_onnx.shapes.standard import infer_standard
from splitv_onnx.spec import Shape
from splitv_onnx.splits.reading import is_split, read_split
from splitv_onnx.splits.record import piece_shapes

_SPARE_VISITS = 200_000
"""Nodes that may be inferred again, for another call or turn. Nesting makes that exponential."""
_MOST_CALLS = 64
"""Unlike calls of one function that are followed."""
_LARGEST_ARGUMENT = 64
# What a rule meets in a malformed node, which other steps report.
_UNPROVEN = (Unproven, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def infer_node(node: ir.Node, scope: Scope, model: ir.Model) -> bool:
    """Infer one node's outputs from its inputs' facts, and tell whether any became clearer."""
    return Inference(model).node(node, Frame(scope, Folder()))


@dataclasses.dataclass(frozen=True)
class Frame:
    scope: Scope
    folder: Folder
    arguments: Mapping[str, ir.Attr] | None = None
    """The attributes of the call that is being followed, if one is."""
    depth: int = 0


class Inference:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._spare = _SPARE_VISITS
        self._results: dict[object, list[TensorType]] = {}
        self.calls: defaultdict[ir.Graph, list[list[TensorType]]] = defaultdict(list)
        """The argument types that each function's body has been called with."""
        self.saw_every_call = True

    def graph(self, frame: Frame, inputs: Sequence[TensorType]) -> list[TensorType]:
        """Infer a graph anew from its inputs' types, and give its outputs'."""
        graph = frame.scope.graph
        nodes = list(graph)
        for value in (*graph.inputs, *(value for node in nodes for value in node.outputs)):
            facts.forget(value)
        for value, type_ in zip(graph.inputs, inputs, strict=False):
            _improve(value, type_)
        if frame.depth:
            self._spare -= len(nodes)
        for node in nodes:
            self.node(node, frame)
        return [facts.type_of(value) for value in graph.outputs]

    def node(self, node: ir.Node, frame: Frame) -> bool:
        try:
            found = list(self._outputs(node, frame))
        except ModelError:
            raise
        except _UNPROVEN:
            # What a body was assumed to get may not have been confirmed.
            self._infer_bodies_alone(node, frame)
            return False
        is_clearer = False
        for value, type_ in found:
            is_clearer |= _improve(value, type_)
        return is_clearer

    def _outputs(self, node: ir.Node, frame: Frame) -> Iterator[tuple[ir.Value, TensorType]]:
        op_type, domain = node.op_type, node.domain
        if op_type == "Constant" and (stored := facts.stored_tensor(node.outputs[0])) is not None:
            facts.remember(node.outputs[0], stored.dtype, tuple(stored.shape.numpy()))
        elif op_type != "SplitToSequence" and is_split(node, self._model):
            yield from self._pieces(node, frame)
        else:
            opsets = frame.scope.opsets
            opset = opsets.get(domain) if domain else standard_opset(opsets)
            o = Operands(node, opset or 0, _attributes(node, frame), frame.folder)
            types = self._foreign(o, frame) if domain else self._standard(o, frame)
            yield from zip(node.outputs, types, strict=False)

    def _pieces(self, node: ir.Node, frame: Frame) -> Iterator[tuple[ir.Value, TensorType]]:
        dtype, shape = facts.type_of(node.inputs[0] or ir.Value())
        split = read_split(node, frame.scope, self._model)
        if split is not None and not split.is_refused:
            whole_dtype, whole = facts.type_of(split.data)
            pieces = piece_shapes(whole, split.axis, split.sizes, len(split.outputs))
            sizes = frame.folder.fold(split.sizes) if isinstance(split.sizes, ir.Value) else None
            for index, (value, piece) in enumerate(zip(split.outputs, pieces, strict=True)):
                if piece and sizes and isinstance(split.axis, int):
                    axis = split.axis % len(piece)
                    piece = (*piece[:axis], as_dim(sizes.elements[index]), *piece[axis + 1 :])
                yield value, (whole_dtype, piece)
        yield from ((value, (dtype, rank_only(shape))) for value in node.outputs)

    def _standard(self, o: Operands, frame: Frame) -> Sequence[TensorType]:
        node = o.node
        op_type = node.op_type
        first = node.inputs[0] if node.inputs else None
        if op_type in sequences.MAKERS or (
            op_type == "Identity" and first and facts.members_of(first)
        ):
            facts.remember_members(node.outputs[0], (None, None))
            facts.remember_members(node.outputs[0], sequences.infer_members(o))
            return []
        if rule := RULES.get(op_type):
            try:
                return [(result_dtype(o), rule(o))]
            except Unproven:
                return [(result_dtype(o), None)]
        if op_type in sequences.READERS:
            return [sequences.infer_read(o)]

        def infer_body(body: ir.Graph, inputs: Sequence[TensorType]) -> list[TensorType]:
            return self.graph(_inside(frame, node, body), inputs)

        if op_type == "If":
            return bodies.infer_if(o, infer_body)
        if op_type in ("Loop", "Scan"):
            infer = bodies.infer_loop if op_type == "Loop" else bodies.infer_scan
            return infer(o, infer_body, lambda: self._spare > 0)
        if any(subgraphs(node)):
            raise Unproven
        if op_type == "SimplifiedLayerNormalization" or (
            op_type == "LayerNormalization" and o.opset < 17
        ):
            return [(None, o.types[0][1])]  # onnxruntime's own, in the standard domain.
        return (
            infer_standard(o, op_type, "")
            if node.op_identifier() not in self._model.functions
            else self._foreign(o, frame)
        )

    def _foreign(self, o: Operands, frame: Frame) -> Sequence[TensorType]:
        node = o.node
        if op := op_of(node):
            return [] if op.problem(node) else op.infer(node, o.types)
        function = self._model.functions.get(node.op_identifier())
        if any(subgraphs(node)):
            self.saw_every_call = False
            raise Unproven
        if function is not None:
            return self._call(o, function, frame)
        if node.domain == contrib.DOMAIN:
            return contrib.infer_contrib(o)
        if node.domain == ML_DOMAIN and (types := ml.infer_ml(o)):
            return types
        return infer_standard(o, node.op_type, node.domain)

    def _infer_bodies_alone(self, node: ir.Node, frame: Frame) -> None:
        if node.op_identifier() in self._model.functions:
            self.saw_every_call = False
        for _, body in subgraphs(node):
            if self._spare > 0:
                self.graph(_inside(frame, node, body), [])
            else:
                self.saw_every_call = False
                for value in _values(body):
                    facts.forget(value)

    def _call(self, o: Operands, function: ir.Function, frame: Frame) -> list[TensorType]:
        body = function.graph
        given = {
            parameter: _detached(o.folder.fold(value))
            for parameter, value, (dtype, _) in zip(
                body.inputs, o.node.inputs, o.types, strict=False
            )
            if dtype and dtype.is_integer()
        }
        key = (
            body,
            tuple((name, _key(attribute.value)) for name, attribute in o.attributes.items()),
            tuple((dtype, shape and _keys(shape)) for dtype, shape in o.types),
            tuple(f and (*f.elements.shape, *map(_key, f.elements.flat)) for f in given.values()),
        )
        if key not in self._results:
            is_worn = len(self.calls[body]) >= _MOST_CALLS
            if is_worn or self._spare <= 0 or frame.depth > 2 * MAX_NESTING:
                raise Unproven
            self.calls[body].append(o.types)
            defaults = {n: a for n, a in function.attributes.items() if a.value is not None}
            scope = Scope(body, body, "", in_function=True)
            inner = Frame(scope, Folder(given), {**defaults, **o.attributes}, frame.depth + 1)
            # The body's own facts hold for all its callers, and so must outlive this one.
            with facts.preserved(_values(body)):
                serial = symbols.next_serial()
                results = self.graph(inner, o.types)
            self._results[key] = [bodies.seen_from_outside(type_, serial) for type_ in results]
        return self._results[key]


def _inside(frame: Frame, owner: ir.Node, body: ir.Graph) -> Frame:
    scope = dataclasses.replace(frame.scope, graph=body, owner=owner)
    return Frame(scope, frame.folder.anew(), frame.arguments, frame.depth + 1)


def _values(graph: ir.Graph) -> Iterator[ir.Value]:
    yield from graph.inputs
    for node in graph:
        yield from node.outputs
        for _, body in subgraphs(node):
            yield from _values(body)


def _key(value: object) -> object:
    if isinstance(value, symbols.Symbol):
        return value.product
    return value if isinstance(value, int | float | str | tuple | None) else id(value)


def _keys(shape: Shape) -> tuple[Any, ...]:
    return tuple(symbols.identity(dim) for dim in shape)


def _detached(folded: Folded | None) -> Folded | None:
    """Ready an argument for a function: its lengths must not lean on the caller's values."""
    if folded is None or folded.elements.size > _LARGEST_ARGUMENT:
        return None
    elements = folded.elements.copy()
    for index, element in enumerate(elements.flat):
        if isinstance(element, Length):
            elements.reshape(-1)[index] = of_dim(as_dim(element))
    return Folded(folded.dtype, elements)


def _attributes(node: ir.Node, frame: Frame) -> Mapping[str, ir.Attr]:
    attributes: dict[str, ir.Attr] = {}
    for name, attribute in node.attributes.data.items():
        if attribute.ref_attr_name is None:
            attributes[name] = attribute
        elif frame.arguments is None:
            raise Unproven
        elif (given := frame.arguments.get(attribute.ref_attr_name)) is not None:
            attributes[name] = ir.Attr(name, given.type, given.value)
    return attributes


def _improve(value: ir.Value, found: TensorType) -> bool:
    """Take over what was unknown, and give each dynamic length an identity."""
    before = facts.type_of(value)
    dtype, known, shape = before[0] or found[0], before[1], found[1]
    if shape is None or (known is not None and len(known) != len(shape)):
        shape = known
    else:
        shape = tuple(map(_clearer, known or shape, shape))
    if (dtype, shape) != NOTHING:
        facts.remember(value, dtype, shape)
    return (dtype, shape) != before


def _clearer(old: int | str | None, new: int | str | None) -> int | str:
    if isinstance(old, int) or (isinstance(old, symbols.Symbol) and not isinstance(new, int)):
        return old
    return new if isinstance(new, int | symbols.Symbol) else symbols.fresh(new or old)
