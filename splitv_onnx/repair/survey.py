"""All the splits of a model, with the faults that show only when they are seen together."""

from collections import defaultdict

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.domain import split_v
from splitv_onnx.errors import ModelError
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.integers import constant_integers, may_hold_rest
from splitv_onnx.graph.walking import Scope, all_nodes, is_op, node_label, scopes, standard_opset
from splitv_onnx.repair import declarations, sequence_plans
from splitv_onnx.repair.functions import bind_split_attributes
from splitv_onnx.shapes.inference import infer
from splitv_onnx.splits.reading import REEXPORT, read_split
from splitv_onnx.splits.record import Fault, Parts, Spelling, Split

Found = list[tuple[Split, Scope]]

TWINS = "twin-equal-splits"
MISSING_FUNCTION = Fault(
    "missing-function",
    "the model lacks the import or the function that stock onnxruntime needs for it",
    "convert adds them",
    repairable=True,
)
_REFUSALS_SHOWN = 10


def analyse(model: ir.Model) -> Found:
    """Infer shapes and read every split. This changes the model, so pass a copy."""
    bind_split_attributes(model)
    infer(model)
    found = read_all(model)
    steered = [split for split, _ in found if isinstance(split.axis, ir.Value)]
    if steered:
        declarations.forget_shapes_after(steered, model)
        infer(model)
        found = read_all(model)
    _flag_twins(model, [split for split, _ in found])
    _flag_missing_functions(model, found)
    for split, _ in found:
        _flag_unresolved_rest(model, split)
        _flag_failing_sequence(split)
        if not split.is_refused:
            declarations.flag_stale(split)
    return found


def read_all(model: ir.Model) -> Found:
    records = ((read_split(n, scope, model), scope) for scope in scopes(model) for n in scope.graph)
    return [(split, scope) for split, scope in records if split is not None]


def describe(split: Split, scope: Scope) -> str:
    where = "" if scope.owner is None and not scope.in_function else f" in {scope.place}"
    return f"{split.node.op_type} '{node_label(split.node)}'{where}"


def explain(split: Split, scope: Scope, fault: Fault) -> str:
    return f"{describe(split, scope)}: {fault.cause}; {fault.cure}"


def raise_refusals(found: Found) -> None:
    refusals = [
        explain(split, scope, fault)
        for split, scope in found
        for fault in split.faults
        if not fault.repairable
    ]
    if len(refusals) > _REFUSALS_SHOWN:
        more = len(refusals) - _REFUSALS_SHOWN
        refusals[_REFUSALS_SHOWN:] = [f"{more} more, which inspect lists"]
    if refusals:
        raise ModelError(". ".join(refusals))


def _flag_twins(model: ir.Model, splits: list[Split]) -> None:
    """Find sizeless Splits of one tensor, which onnxruntime takes for one and the same node."""
    sizeless = [s for s in splits if s.spelling is Spelling.SPLIT and s.sizes is Parts.EQUAL]
    if len({len(split.outputs) for split in sizeless}) < 2:
        return
    numbers = _number_values(model)
    groups: defaultdict[object, list[Split]] = defaultdict(list)
    for split in sizeless:
        groups[numbers.get(split.data, split.data), split.axis].append(split)
    for group in groups.values():
        counts = sorted({len(split.outputs) for split in group})
        for split in group if len(counts) > 1 else ():
            cause = (
                f"Splits of one tensor into {' and '.join(map(str, counts))} equal parts: "
                "onnxruntime merges them and returns wrong data"
            )
            split.mend(TWINS, cause, "convert gives them explicit sizes")


def _number_values(model: ir.Model) -> dict[ir.Value, object]:
    """Give one number to values that are computed in the same way."""
    numbers: dict[ir.Value, object] = {}
    known: dict[object, int] = {}
    for node in all_nodes(model):
        inputs = tuple(value and numbers.get(value, value) for value in node.inputs)
        plain = [a for a in node.attributes.values() if a.type != ir.AttributeType.GRAPH]
        attributes = repr(sorted((a.name, repr(a.value)) for a in plain))
        recipe = known.setdefault((node.op_identifier(), attributes, inputs), len(known))
        for index, value in enumerate(node.outputs):
            numbers[value] = inputs[0] if inputs and is_op(node, "Identity") else (recipe, index)
    return numbers


def _flag_missing_functions(model: ir.Model, found: Found) -> None:
    custom = [
        (s, scope) for s, scope in found if s.spelling is Spelling.CUSTOM and not s.is_refused
    ]
    opset = standard_opset(model.opset_imports)
    is_kernel_only = opset and any(split_v.needs_kernel(s.node, opset) for s, _ in custom)
    for split, scope in custom:
        function = model.functions.get(split.node.op_identifier())
        fits = function is not None and len(function.outputs) == len(split.outputs)
        if DOMAIN not in scope.opsets or not (fits or is_kernel_only):
            split.faults.append(MISSING_FUNCTION)


def _flag_unresolved_rest(model: ir.Model, split: Split) -> None:
    if split.spelling is not Spelling.SPLIT or not isinstance(split.sizes, ir.Value):
        return
    # In TensorFlow any run-time sizes may hold a -1, and tf2onnx passes them on as they are.
    is_likely = model.producer_name == "tf2onnx" and may_hold_rest(split.sizes)
    if is_likely or _lists_rest(split.sizes):
        cause = "its run-time sizes may hold a -1, on which Split fails"
        split.mend("run-time-rest", cause, "convert resolves the -1 at run time")
        split.is_resolved = False


def _lists_rest(sizes: ir.Value) -> bool:
    node = sizes.producer()
    while node is not None and is_op(node, "Cast", "Identity") and node.inputs and node.inputs[0]:
        node = node.inputs[0].producer()
    parts = node.inputs if node is not None and is_op(node, "Concat") else ()
    constants = [constant_integers(part) for part in parts]
    return any(known is not None and spec.REST in known for known in constants)


def _flag_failing_sequence(split: Split) -> None:
    if split.spelling is Spelling.SEQUENCE and not split.faults:
        try:
            sequence_plans.reason_to_stay(split)
        except (TypeError, ValueError) as error:
            split.refuse("bad-sizes", str(error), REEXPORT)
