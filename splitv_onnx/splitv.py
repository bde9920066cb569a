"""`SplitV`: the spec, with the means to write it as ONNX."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import onnx
import onnx_ir as ir

from splitv_onnx import files, spec
from splitv_onnx.domain import split_v
from splitv_onnx.errors import UsageError
from splitv_onnx.graph import ir_versions
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.limits import MAX_OUTPUTS
from splitv_onnx.passes.converting import ConvertPass, check_opset
from splitv_onnx.spec import Dim
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.record import Sizes, Spelling, Split
from splitv_onnx.splits.writing import write
from splitv_onnx.targets import emitting, portability

DEFAULT_OPSET = 18


class SplitV(spec.SplitSpec):
    """Cut a tensor along `split_dim` into `num_split` pieces of the given sizes.

    One size may be -1, and stands for what the others leave.
    """

    def to_model(
        self,
        shape: Sequence[Dim] | None,
        dtype: npt.DTypeLike | ir.DataType = "float32",
        target: str = "auto",
        opset: int = DEFAULT_OPSET,
        *,
        runtime_sizes: bool = False,
    ) -> onnx.ModelProto:
        """Make a model from the input `x` to the outputs `y0`, `y1`, and so on.

        A `shape` of None leaves the rank unknown. With `runtime_sizes` the sizes are a second
        input, `size_splits`, and this op's own only say how many there are.
        """
        step, opset = ConvertPass(target), check_opset(opset)
        self._check_count()
        element = _element_type(dtype)
        data = ir.val("x", element, None if shape is None else spec.as_shape(shape))
        outputs = [
            ir.val(f"y{index}", element, piece)
            for index, piece in enumerate(self._declared_shapes(shape, runtime_sizes))
        ]
        given = ir.val("size_splits", ir.DataType.INT64, [self.num_split])
        b = Builder(opset, Names(), "split", initializers=True)
        sizes = given if runtime_sizes else self.size_splits
        add_split(b, data, self.split_dim, sizes, outputs).name = "split"
        inputs = [data, given] if runtime_sizes else [data]
        graph = ir.Graph(inputs, outputs, nodes=b.nodes, opset_imports={"": opset}, name="SplitV")
        model = ir.Model(graph, ir_version=onnx.IR_VERSION, producer_name="splitv-onnx")
        ir_versions.follow_opset(model, opset)
        return files.to_proto(step(model).model)

    def to_nodes(
        self,
        input: str,
        outputs: Sequence[str],
        shape: Sequence[Dim] | None = None,
        target: str = "standard",
        opset: int = DEFAULT_OPSET,
        *,
        dtype: npt.DTypeLike | ir.DataType | None = None,
        sizes_input: str | None = None,
        name: str | None = None,
    ) -> list[onnx.NodeProto]:
        """Make the nodes, constants included, for a graph built with `onnx.helper`.

        `standard` and `portable` nodes need nothing else. With another target, pass the finished
        model through `convert`, which adds the function and the import. `sizes_input` names an
        int64 tensor that gives the sizes at run time.
        Inner values are named after `name` or the first output.
        `shape` and `dtype` describe the input; where they are known the nodes can be simpler.
        """
        chosen, opset = emitting.as_target(target), check_opset(opset)
        self._check_count()
        _check_names(input, outputs, self.num_split)
        self._declared_shapes(shape, sizes_input is not None)
        name = name or f"{outputs[0]}/SplitV"
        b = Builder(opset, Names([input, sizes_input, *outputs]), name, initializers=False)
        element = None if dtype is None else _element_type(dtype)
        data = ir.val(input, element, None if shape is None else spec.as_shape(shape))
        sizes: Sizes = self.size_splits if sizes_input is None else ir.val(sizes_input)
        pieces = tuple(ir.val(output) for output in outputs)
        split = Split(ir.node("", []), data, self.split_dim, sizes, pieces, Spelling.PENDING)
        is_custom = bool(emitting.choose_custom([split], chosen))
        spelling = emitting.spelling_for(split, opset, chosen, is_custom)
        write(b, split, spelling).name = name
        if chosen is emitting.Target.PORTABLE:
            portability.warn_of_limits(
                [(f"SplitV '{name}'", portability.limit_of(split, spelling))]
            )
        return [ir.serde.serialize_node(node) for node in b.nodes]

    def _check_count(self) -> None:
        if self.num_split > MAX_OUTPUTS:
            raise UsageError(f"num_split is {self.num_split:,}, and the limit is {MAX_OUTPUTS:,}")

    def _declared_shapes(
        self, shape: Sequence[Dim] | None, runtime_sizes: bool
    ) -> Sequence[spec.Shape | None]:
        if shape is None:
            return [None] * self.num_split
        if not runtime_sizes:
            return self.output_shapes(shape)
        dims = spec.as_shape(shape)
        axis = spec.resolve_axis(self.split_dim, len(dims))
        return [(*dims[:axis], None, *dims[axis + 1 :])] * self.num_split


def _check_names(input: str, outputs: Sequence[str], count: int) -> None:
    if isinstance(outputs, str) or not all(isinstance(name, str) for name in (input, *outputs)):
        raise TypeError("to_nodes takes one input name and a list of output names")
    if len(outputs) != count:
        raise UsageError(f"there are {len(outputs)} output names, but num_split is {count}")
    if len({"", input, *outputs}) != count + 2:
        raise UsageError("the input and output names must all differ, and none may be empty")


def _element_type(dtype: npt.DTypeLike | ir.DataType) -> ir.DataType:
    """Take a numpy type, an ONNX type number, or the name of either."""
    try:
        if isinstance(dtype, int):
            element = ir.DataType(dtype)
        elif isinstance(dtype, str) and dtype.upper() in ir.DataType.__members__:
            element = ir.DataType[dtype.upper()]
        else:
            element = ir.DataType.from_numpy(
                np.dtype(dtype.lower() if isinstance(dtype, str) else dtype)
            )
    except (TypeError, ValueError):
        element = ir.DataType.UNDEFINED
    if element == ir.DataType.UNDEFINED:
        raise UsageError(f"unknown element type {dtype!r}; try float32, float16, int64 or string")
    if not split_v.kernel_takes(element):
        raise UsageError(f"onnxruntime cannot split {element.name.lower()} tensors")
    return element
