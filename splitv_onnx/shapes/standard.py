"""onnx's inference of a single node, less the lengths on which it and onnxruntime disagree."""

import functools
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from splitv_onnx.graph import symbols
from splitv_onnx.graph.facts import TensorType
from splitv_onnx.shapes.operands import NOTHING, Operands, rank_only
from splitv_onnx.spec import Dim, Shape

_READS_VALUES = {
    "AffineGrid": (1,),
    "BlackmanWindow": (0,),
    "CenterCropPad": (1,),
    "Col2Im": (1, 2),
    "DFT": (1, 2),
    "HammingWindow": (0,),
    "HannWindow": (0,),
    "MelWeightMatrix": (0, 1),
    "OneHot": (1,),
    "Pad": (1, 3),
    "STFT": (1, 3),
    "TopK": (1,),
}
"""The inputs whose values decide a shape."""
_READS_DYNAMIC_AS_0 = ("Attention",)
_POOLS = ("AveragePool", "LpPool", "MaxPool")
_LARGEST_ARGUMENT = 64
_SAME = ("SAME_UPPER", "SAME_LOWER")

_Input = tuple[ir.DataType, Shape | None, tuple[Any, ...] | None] | None


def infer_standard(o: Operands, op_type: str, domain: str) -> list[TensorType]:
    # onnx takes equal names for equal lengths, so it gets names that are.
    names: dict[object, str] = {}
    dims: dict[Dim, Dim] = {}

    def alias(dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        name = names.setdefault(symbols.identity(dim) or object(), f"d{len(names)}")
        dims[name] = dim
        return name

    inputs: list[_Input] = []
    for position, (dtype, shape) in enumerate(o.types):
        if not o.has(position):
            inputs.append(None)
        elif dtype is None:
            return []
        else:
            is_read = position in _READS_VALUES.get(op_type, ())
            numbers = _numbers(o, position) if is_read else None
            inputs.append((dtype, shape and tuple(map(alias, shape)), numbers))
    attributes = tuple(map(_frozen, o.attributes.values()))
    outputs = tuple(value.name != "" for value in o.node.outputs)
    return [
        (dtype, shape and _trusted(o, op_type, tuple(dims.get(d, d) for d in shape)))
        for dtype, shape in _ask_onnx(op_type, domain, o.opset, attributes, tuple(inputs), outputs)
    ]


def _numbers(o: Operands, position: int) -> tuple[Any, ...] | None:
    folded = o.folder.fold(o.node.inputs[position])
    if folded is None or folded.elements.size > _LARGEST_ARGUMENT:
        return None
    numbers = tuple(folded.elements.flat)
    is_known = folded.elements.shape == o.types[position][1]
    return numbers if is_known and all(isinstance(n, int | float) for n in numbers) else None


def _frozen(attribute: ir.Attr) -> tuple[str, Any] | bytes:
    value = attribute.value
    if isinstance(value, int | float | str) or (attribute.type == ir.AttributeType.INTS and value):
        return attribute.name, value if isinstance(value, int | float | str) else tuple(value)
    return ir.serde.serialize_attribute(attribute).SerializeToString()


@functools.lru_cache(maxsize=4096)
def _ask_onnx(
    op_type: str,
    domain: str,
    opset: int,
    attributes: tuple[tuple[str, Any] | bytes, ...],
    inputs: tuple[_Input, ...],
    outputs: tuple[bool, ...],
) -> list[TensorType]:
    sources = [f"in{k}" if given else "" for k, given in enumerate(inputs)]
    results = [f"out{k}" if is_named else "" for k, is_named in enumerate(outputs)]
    try:
        schema = onnx.defs.get_schema(op_type, opset, domain)
        node = helper.make_node(op_type, sources, results, domain=domain)
        for each in attributes:
            if isinstance(each, bytes):
                node.attribute.add().ParseFromString(each)
            elif each[0] in schema.attributes:
                node.attribute.append(helper.make_attribute(*each))
        types, data = {}, {}
        for name, given in zip(sources, inputs, strict=True):
            if given is not None:
                dtype, shape, numbers = given
                types[name] = helper.make_tensor_type_proto(dtype, shape)
                if numbers is not None:
                    array = np.array(numbers, dtype.numpy()).reshape(shape)  # type: ignore[arg-type]
                    data[name] = numpy_helper.from_array(array, name)
        imports = [helper.make_opsetid(domain, opset)]
        found = onnx.shape_inference.infer_node_outputs(
            schema, node, types, data, opset_imports=imports
        )
    except Exception:  # onnx raises unrelated classes where it cannot tell; nothing is learnt then.
        return []
    return [_read(found[name].tensor_type) if name in found else NOTHING for name in results]


def _read(type_: onnx.TypeProto.Tensor) -> TensorType:
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in type_.shape.dim
    )
    return ir.DataType(type_.elem_type) or None, dims if type_.HasField("shape") else None


def _trusted(o: Operands, op_type: str, shape: Shape) -> Shape | None:
    if op_type in _POOLS or op_type == "ConvTranspose":
        if len(shape) != len(o.shape()):
            return rank_only(o.shape())  # onnx gave up halfway.
        is_agreed = _is_pool_agreed if op_type in _POOLS else _is_transpose_agreed
        spatial = enumerate(shape[2:])
        return (*shape[:2], *(dim if is_agreed(o, at, dim) else None for at, dim in spatial))
    if op_type in _READS_DYNAMIC_AS_0 and not _is_static(o):
        return tuple(None if isinstance(dim, int) else dim for dim in shape)
    if op_type == "STFT" and "onesided" not in o.attributes:
        return (*shape[:2], None, *shape[3:])  # Older onnx has the default wrong.
    return rank_only(shape) if op_type == "MaxUnpool" else shape


def _is_static(o: Operands) -> bool:
    shapes = [shape for position, (_, shape) in enumerate(o.types) if o.has(position)]
    return all(shape is not None and all(isinstance(d, int) for d in shape) for shape in shapes)


def _along(o: Operands, name: str, at: int, default: int) -> int:
    values = o.get(name)
    return values[at] if values else default


def _is_pool_agreed(o: Operands, at: int, found: Dim) -> bool:
    length, rank = o.shape()[2 + at], len(o.shape()) - 2
    if not isinstance(length, int):
        return False
    stride, dilation = _along(o, "strides", at, 1), _along(o, "dilations", at, 1)
    padding = o.get("auto_pad", "NOTSET")
    if padding in _SAME:
        return dilation == 1 and found == -(-length // stride)
    before, after = _along(o, "pads", at, 0), _along(o, "pads", rank + at, 0)
    room = length + before + after - (_along(o, "kernel_shape", at, 1) - 1) * dilation - 1
    if room < 0 or (padding == "VALID" and (before or after or o.get("ceil_mode"))):
        return False
    last = -(-room // stride) if o.get("ceil_mode") else room // stride
    # Versions differ on whether a window that starts in the padding counts.
    return found == last + 1 and not (o.get("ceil_mode") and last * stride >= length + before)


def _is_transpose_agreed(o: Operands, at: int, _: Dim) -> bool:
    if "output_shape" in o.attributes:
        return len(o.get("output_shape")) == len(o.shape()) - 2
    if o.get("auto_pad") not in _SAME:
        return True
    kernel = o.shape(1)[2 + at]
    return (
        isinstance(kernel, int)
        and (kernel - 1) * _along(o, "dilations", at, 1) + 1 >= _along(o, "strides", at, 1)
        and not _along(o, "output_padding", at, 0)
    )
