"""Reading one node, in any spelling of a split, into a record with its faults."""

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION, OP_TYPE, PENDING_DOMAIN
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.walking import Scope, is_op, standard_opset
from splitv_onnx.limits import MAX_OUTPUTS
from splitv_onnx.splits import lowering, recognition
from splitv_onnx.splits.record import Parts, Sizes, Spelling, Split, part_sizes

REEXPORT = "correct the split in the source model and export it again"
SEQUENCE_SIZES = "sequence-sizes"
_REWRITE = "convert writes a valid node in its place"


def is_split(node: ir.Node, model: ir.Model) -> bool:
    if node.op_type in (OP_TYPE, "SplitVD"):
        return node.domain == DOMAIN or node.op_identifier() not in model.functions
    return is_op(node, "Split", "SplitToSequence")


def read_split(node: ir.Node, scope: Scope, model: ir.Model) -> Split | None:
    """Give the node's record, or None if it is no split or a function's caller decides it."""
    if not is_split(node, model) or any(a.is_ref() for a in node.attributes.values()):
        return None
    data = node.inputs[0] if node.inputs else None
    spelling = _spelling(node)
    split = Split(node, data or ir.Value(), 0, Parts.EQUAL, tuple(node.outputs), spelling)
    if data is None or not node.outputs:
        split.refuse("malformed", "the node lacks its input or its outputs", REEXPORT)
        return split
    if len(node.outputs) > MAX_OUTPUTS:
        cause = f"it has {len(node.outputs):,} outputs, and the limit is {MAX_OUTPUTS:,}"
        split.refuse("too-many-outputs", cause, "split in two steps")
        return split
    opset = standard_opset(scope.opsets) or standard_opset(model.opset_imports) or 0
    try:
        if spelling is Spelling.SEQUENCE:
            split.axis = node.attributes.get_int("axis", 0)
            _check_tensor(split, _input(node, 1))
            return split
        if spelling is Spelling.SPLIT:
            split = recognition.read_expansion(node, opset) or _read_standard(split, opset)
        else:
            _read_splitv(split, scope, opset)
    except TypeError as error:  # onnx-ir's word for an attribute of the wrong type.
        split.refuse("malformed", str(error), REEXPORT)
    if not split.is_refused:
        _check(split)
    return split


def _spelling(node: ir.Node) -> Spelling:
    if node.op_type == "Split":
        return Spelling.SPLIT
    if node.op_type == "SplitToSequence":
        return Spelling.SEQUENCE
    ours = {DOMAIN: Spelling.CUSTOM, PENDING_DOMAIN: Spelling.PENDING}
    return ours.get(node.domain, Spelling.FOREIGN)


def _input(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def _read_standard(split: Split, opset: int) -> Split:
    node = split.node
    listed, given = node.attributes.get_ints("split"), _input(node, 1)
    count = node.attributes.get_int("num_outputs")
    _read_axis(split, node.attributes.get_int("axis", 0))
    if count not in (None, len(node.outputs)):
        cause = f"num_outputs is {count}, but the node has {len(node.outputs)} outputs"
        split.refuse("output-count", cause, REEXPORT)
    if given:
        split.sizes = _read_sizes(split, given)
        if listed and split.sizes != tuple(listed):
            cause = "its attribute and its input give different sizes"
            split.refuse("malformed", cause, "remove one of them")
    elif listed:
        split.sizes = tuple(listed)
    elif count and count > 1:
        split.sizes = Parts.LAST_SMALLER
    if problem := _breach_of_schema(node, opset):
        split.mend("invalid-node", f"Split at opset {opset} {problem}", _REWRITE)
    elif given and count:
        cause = f"Split at opset {opset} takes sizes or num_outputs, not both"
        split.mend("invalid-node", cause, "convert keeps the sizes")
    split.is_resolved = not problem
    if isinstance(split.sizes, tuple):
        _recover_rest(split, split.sizes)
    return split


def _breach_of_schema(node: ir.Node, opset: int) -> str | None:
    takes_input, takes_count = opset >= lowering.SIZES_AS_INPUT, opset >= lowering.NUM_OUTPUTS
    if len(node.inputs) > 1 + takes_input:
        return f"cannot have {len(node.inputs)} inputs"
    allowed = {"axis", "num_outputs" if takes_count else "axis" if takes_input else "split"}
    if unknown := sorted(node.attributes.keys() - allowed):
        return f"has no attribute '{unknown[0]}'"
    sizes = _input(node, 1)
    if sizes is not None and facts.dtype_of(sizes) not in (None, ir.DataType.INT64):
        return f"takes int64 sizes, not {facts.dtype_of(sizes)}"
    if takes_count and sizes is None and "num_outputs" not in node.attributes:
        return "needs sizes or num_outputs"
    return None


def _recover_rest(split: Split, sizes: tuple[int, ...]) -> None:
    """Undo tf2onnx's arithmetic: it takes a dynamic dimension for -1, and subtracts the others."""
    negatives = [size for size in sizes if size < 0]
    if len(negatives) == 1 and (negatives[0] == spec.REST or sum(sizes) == -1):
        split.sizes = tuple(max(size, spec.REST) for size in sizes)
        split.mend(
            "negative-size",
            f"the sizes {spec.format_sizes(sizes)} hold {negatives[0]}, which Split refuses",
            "convert reads it as the rest of the dimension",
        )


def _read_splitv(split: Split, scope: Scope, opset: int) -> None:
    node = split.node
    attributes, given = node.attributes, _input(node, 1)
    axis = attributes.get_int("split_dim", attributes.get_int("axis"))
    if axis is None and _input(node, 2) is None:
        split.refuse("malformed", "it has no split_dim", REEXPORT)
    _read_axis(split, axis or 0)
    if given is not None:
        split.sizes = _read_sizes(split, given)
    elif "size_splits" in attributes:
        split.sizes = tuple(attributes["size_splits"].as_ints())
    elif split.spelling is Spelling.PENDING:
        split.sizes = Parts[attributes["parts"].as_string()]
    else:
        split.refuse("malformed", "it has no size_splits", REEXPORT)
    split.is_resolved = split.spelling is Spelling.PENDING and "is_resolved" in attributes
    count = attributes.get_int("num_split")
    if count not in (None, len(node.outputs)):
        cause = f"num_split is {count}, but the node has {len(node.outputs)} outputs"
        split.refuse("output-count", cause, REEXPORT)
    if split.spelling is Spelling.FOREIGN:
        cause = f"onnxruntime has no op {node.domain or 'ai.onnx'}::{node.op_type}"
        split.mend("foreign-op", cause, _REWRITE)
    elif split.spelling is Spelling.CUSTOM:
        _check_custom(split, scope)
        if isinstance(split.sizes, ir.Value) and isinstance(split.axis, int):
            arguments = split.sizes, split.data, split.axis, len(split.outputs), opset
            split.sizes = recognition.read_part_sizes(*arguments) or split.sizes


def _check_custom(split: Split, scope: Scope) -> None:
    node, sizes = split.node, _input(split.node, 1)
    version = scope.opsets.get(DOMAIN, DOMAIN_VERSION)
    if version != DOMAIN_VERSION:
        cause = f"it is of {DOMAIN} version {version}, and this release knows {DOMAIN_VERSION}"
        split.refuse("newer-format", cause, "upgrade splitv-onnx")
    elif (
        sizes is None
        or len(node.inputs) != 2
        or node.attributes.keys() != {"split_dim", "num_split"}
        or facts.dtype_of(sizes) not in (None, ir.DataType.INT64)
    ):
        cause = "SplitV takes the data, int64 sizes, and the attributes split_dim and num_split"
        split.mend("invalid-node", cause, _REWRITE)


def _read_axis(split: Split, default: int) -> None:
    given = _input(split.node, 2)
    known = constant_integers(given)
    if given is None:
        split.axis = default
    elif known is None:
        split.axis = given
    elif known.size == 1:
        split.axis = known.item()
    else:
        split.refuse("malformed", f"its axis has {known.size} elements", REEXPORT)


def _check_tensor(split: Split, sizes: ir.Value | None) -> None:
    members = None if sizes is None else facts.members_of(sizes)
    if members is not None:
        if members[0] is not None and not members[0].is_integer():
            split.refuse("bad-sizes", f"its sizes are {members[0]}, not integers", REEXPORT)
        else:
            cause = "its sizes are a sequence, where a tensor is needed"
            split.mend(SEQUENCE_SIZES, cause, "convert joins them into one")


def _read_sizes(split: Split, given: ir.Value) -> Sizes:
    _check_tensor(split, given)
    stored = facts.stored_tensor(given)
    if facts.is_out_of_reach(stored):
        cause = "its sizes are external data, and a model in memory does not say in which folder"
        split.refuse("external-sizes", cause, "pass the model's path")
    elif isinstance(stored, ir.ExternalTensor):
        cause = "its sizes are stored as external data, which onnxruntime cannot load"
        split.mend("external-sizes", cause, "convert stores them in the model file")
    dtype, shape = facts.dtype_of(given), facts.shape_of(given)
    known = constant_integers(given)
    if known is not None:
        shape = known.shape
    if dtype is not None and not dtype.is_integer():
        split.refuse("bad-sizes", f"its sizes are {dtype}, not integers", REEXPORT)
    elif shape is not None and len(shape) != 1:
        split.refuse("bad-sizes", f"its sizes have rank {len(shape)}, not 1", REEXPORT)
    elif shape and isinstance(shape[0], int) and shape[0] != len(split.outputs):
        cause = f"size_splits has {shape[0]} elements, but num_split is {len(split.outputs)}"
        split.refuse("bad-sizes", cause, REEXPORT)
    return given if known is None else tuple(known.flat)


def _check(split: Split) -> None:
    """Find the faults that are the same in every spelling."""
    if any(value.name == "" for value in split.outputs):
        cause = "an output has no name, which crashes onnxruntime"
        split.mend("unnamed-output", cause, "convert names it")
    rank = facts.rank_of(split.data)
    if isinstance(split.axis, ir.Value):
        cause = "its axis is known only at run time, which no ONNX split allows"
        if rank:
            split.mend("run-time-axis", cause, "convert writes one branch for each axis")
        else:
            split.refuse("run-time-axis", cause, "make the axis constant, or give the input a rank")
    try:
        if isinstance(split.sizes, tuple):
            spec.check_sizes(split.sizes, len(split.outputs))
        if isinstance(split.axis, int) and rank is not None:
            spec.resolve_axis(split.axis, rank)
        resolved = resolved_sizes(split)
    except ValueError as error:
        cure = "give the Split explicit sizes" if isinstance(split.sizes, Parts) else REEXPORT
        split.refuse("bad-sizes", str(error), cure)
        return
    is_counted = split.spelling is Spelling.SPLIT and split.sizes is Parts.LAST_SMALLER
    if is_counted and isinstance(resolved, tuple) and resolved[-1] == 0:
        cause = f"num_outputs gives {spec.format_sizes(resolved)}, which onnxruntime refuses"
        split.mend("empty-last-part", cause, "convert writes the sizes out")


def resolved_sizes(split: Split) -> Sizes:
    """Give the sizes as plain numbers where the dimension is static."""
    length = facts.dim_of(split.data, split.axis) if isinstance(split.axis, int) else None
    if not isinstance(length, int) or isinstance(split.sizes, ir.Value):
        return split.sizes
    if isinstance(split.sizes, Parts):
        return part_sizes(split.sizes, len(split.outputs), length)
    return spec.resolve_sizes(split.sizes, length)
