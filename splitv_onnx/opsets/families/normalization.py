"""The Normalization ops."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets.site import CannotMove, Moves, Site, front


def _batch_for_inference(s: Site) -> None:
    """Before opset 14, further outputs are what turns training on."""
    if s.get("training_mode") or any(value.name for value in s.node.outputs[1:]):
        raise CannotMove("its training mode differs between the opsets")
    s.drop_unread_outputs()


def _batch_of_one_type(s: Site) -> None:
    dtypes = {facts.dtype_of(value) for value in s.node.inputs if value} - {None}
    if len(dtypes) > 1 and len(s.node.outputs) == 1:
        wide = ir.DataType.DOUBLE if ir.DataType.DOUBLE in dtypes else ir.DataType.FLOAT
        inputs = [_as(s, value, facts.dtype_of(value), wide) for value in s.node.inputs if value]
        result = s.b.op("BatchNormalization", *inputs, **s.node.attributes)
        s.give(_as(s, result, wide, s.dtype()))


def _as(s: Site, value: ir.Value, now: ir.DataType | None, dtype: ir.DataType) -> ir.Value:
    return value if now == dtype else s.b.op("Cast", value, to=dtype)


def _layer(s: Site) -> None:
    """Centre first. The standard's function subtracts squares, and so loses a small variance."""
    b, dtype, axis = s.b, s.dtype(), s.get("axis", -1)
    axes = list(range(axis if axis < 0 else front(axis, s.rank()) - s.rank(), 0))
    stash = ir.DataType(s.get("stash_type", ir.DataType.FLOAT))
    wide = dtype if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT
    data = _as(s, s.data, dtype, wide)
    mean = b.op("ReduceMean", data, axes=axes)
    centred = b.op("Sub", data, mean)
    variance = b.op("ReduceMean", b.op("Pow", centred, s.number(2, wide)), axes=axes)
    deviation = b.op("Sqrt", b.op("Add", variance, s.number(s.get("epsilon", 1e-5), wide)))
    for position, output in enumerate(s.node.outputs[1:]):
        if output.name:
            statistic = b.op("Reciprocal", deviation) if position else mean
            b.node("Cast", [statistic], [output], to=stash)
    result = b.op("Mul", _as(s, b.op("Div", centred, deviation), wide, dtype), s.operand(1))
    s.give(result if s.input(2) is None else b.op("Add", result, s.input(2)))


def _with_axes(s: Site) -> None:
    """From opset 13, onnx's checker cannot follow the function without them."""
    s.set("axes", s.get("axes", (0, 2, 3)))


UP: Moves = {
    ("BatchNormalization", 14): _batch_for_inference,
    ("MeanVarianceNormalization", 13): _with_axes,
}
DOWN: Moves = {
    ("BatchNormalization", 14): _batch_for_inference,
    ("BatchNormalization", 15): _batch_of_one_type,
    ("LayerNormalization", 17): _layer,
}
