"""Choosing each split's spelling for a target, and writing it."""

import enum
from collections import Counter

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.domain import fallbacks, split_v
from splitv_onnx.domain.table import op_of
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.graph import facts, ir_versions
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.domains import DOMAIN, OP_TYPE
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.imports import drop_imports
from splitv_onnx.graph.integers import may_hold_rest
from splitv_onnx.graph.walking import Scope
from splitv_onnx.repair.mending import repair
from splitv_onnx.repair.survey import Found, describe
from splitv_onnx.splits import lowering
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.reading import resolved_sizes
from splitv_onnx.splits.record import Parts, Sizes, Spelling, Split


class Target(enum.StrEnum):
    AUTO = "auto"
    STANDARD = "standard"
    CUSTOM = "custom"


def as_target(name: str) -> Target:
    try:
        return Target(name)
    except ValueError:
        raise UsageError(f"unknown target {name!r}; choose from {', '.join(Target)}") from None


def needs_resolving(sizes: Sizes) -> bool:
    """Tell whether a -1 may be left for run time."""
    if isinstance(sizes, ir.Value):
        return may_hold_rest(sizes)
    return isinstance(sizes, tuple) and spec.REST in sizes


def choose_custom(splits: list[Split], target: Target | None) -> set[ir.Node]:
    """Pick the splits to be written as SplitV. With no target, those that are so already."""
    splits = [split for split in splits if split.spelling is not Spelling.SEQUENCE]
    if target is None:
        return {split.node for split in splits if split.spelling is Spelling.CUSTOM}
    splits = [split for split in splits if split_v.kernel_takes(facts.dtype_of(split.data))]
    if target is Target.CUSTOM:
        return {split.node for split in splits}
    if target is Target.STANDARD:
        return set()
    # A function has one output count, and older runtimes abort on overloads. So one count gets
    # SplitV, and the others get standard nodes.
    splits = [split for split in splits if needs_resolving(resolved_sizes(split))]
    counts = Counter(len(split.outputs) for split in splits)
    chosen = max(counts, key=lambda count: (counts[count], count), default=0)
    return {split.node for split in splits if len(split.outputs) == chosen}


def emit(model: ir.Model, found: Found, target: Target | None, custom: set[ir.Node]) -> int:
    """Rewrite the splits that are faulty or spelled otherwise than wanted; return how many."""
    found = [(split, scope) for split, scope in found if split.spelling is not Spelling.SEQUENCE]
    # onnxruntime merges sizeless Splits whatever their output counts, even on tensors that only
    # its other rewrites make equal. So they stay sizeless only while all have one count.
    sizeless = [split for split, _ in found if split.sizes is Parts.EQUAL]
    spell_out_static = len({len(split.outputs) for split in sizeless}) > 1
    spell_out_dynamic = len({len(s.outputs) for s in sizeless if resolved_sizes(s) is s.sizes}) > 1
    rewritten = 0
    measured = []
    with Editor(model) as editor:
        for split, scope in found:
            b = editor.builder(split.node)
            is_custom = split.node in custom
            spelling = spelling_for(split, b.opset, is_custom, avoid_sizeless=spell_out_dynamic)
            is_risky = split.sizes is Parts.EQUAL and resolved_sizes(split) is not split.sizes
            _check_writable(split, scope, b.opset, is_custom and target is not Target.AUTO)
            if split.faults or spelling is not split.spelling or (is_risky and spell_out_static):
                _rewrite(split, spelling, b, editor)
                rewritten += 1
            if spelling is not Spelling.SPLIT and _is_dynamic(split):
                measured.append(split.data)
            if not scope.in_function:
                for value in split.outputs:
                    facts.declare(value)
    facts.undeclare_doubtful(measured)
    drop_imports(model, {split.node.domain for split, _ in found})
    fallbacks.attach(model)
    return rewritten


def _is_dynamic(split: Split) -> bool:
    return not (
        isinstance(split.axis, int) and isinstance(facts.dim_of(split.data, split.axis), int)
    )


def spelling_for(
    split: Split, opset: int, is_custom: bool, avoid_sizeless: bool = False
) -> Spelling:
    if is_custom:
        return Spelling.CUSTOM
    sizes = resolved_sizes(split)
    if avoid_sizeless and sizes is Parts.EQUAL and opset < lowering.NUM_OUTPUTS:
        return Spelling.EXPANDED
    is_plain = lowering.has_plain_form(sizes, opset) and not needs_resolving(sizes)
    return Spelling.SPLIT if is_plain else Spelling.EXPANDED


def _check_writable(split: Split, scope: Scope, opset: int, may_need_kernel: bool) -> None:
    dtype = facts.dtype_of(split.data)
    if opset < lowering.OLDEST_OPSET:
        raise ModelError(
            f"{describe(split, scope)}: onnxruntime needs opset {lowering.OLDEST_OPSET} or later, "
            f"and this model has {opset}; convert it with a newer opset"
        )
    if dtype and not may_need_kernel and not split_v.split_takes(dtype, opset):
        newer = dtype == ir.DataType.BFLOAT16
        cure = f"use opset {lowering.SIZES_AS_INPUT} or later" if newer else "use the target custom"
        cause = f"Split at opset {opset} takes no {dtype.name.lower()}"
        raise ModelError(f"{describe(split, scope)}: {cause}; {cure}")


def write(b: Builder, split: Split, spelling: Spelling) -> ir.Node:
    """Add the nodes of one spelling, and return the one that stands for the split."""
    data, axis, outputs = split.data, split.axis, split.outputs
    assert isinstance(axis, int)
    sizes = resolved_sizes(split)
    if spelling in (Spelling.CUSTOM, Spelling.PENDING) and isinstance(split.sizes, tuple):
        sizes = split.sizes  # A -1 costs these nothing, and survives a later change of shape.
    if b.opset < 11:
        axis = facts.front_axis(data, axis)  # These opsets do not define negative axes.
    if isinstance(sizes, ir.Value) and facts.dtype_of(sizes) not in (None, ir.DataType.INT64):
        sizes = b.op("Cast", sizes, to=ir.DataType.INT64)
    if spelling is Spelling.PENDING:
        return add_split(b, data, axis, sizes, outputs)
    if spelling is Spelling.SPLIT:
        return lowering.plain_split(b, data, axis, sizes, outputs)
    if spelling is Spelling.EXPANDED:
        return lowering.expanded_split(b, data, axis, sizes, outputs)
    if isinstance(sizes, Parts):
        sizes = lowering.part_sizes_tensor(b, data, axis, sizes, len(outputs))
    elif isinstance(sizes, tuple):
        sizes = b.integers(sizes, "sizes")
    return b.node(
        OP_TYPE, [data, sizes], outputs, domain=DOMAIN, split_dim=axis, num_split=len(outputs)
    )


def _rewrite(split: Split, spelling: Spelling, b: Builder, editor: Editor) -> None:
    old = [split.node, *filter(None, (value.producer() for value in split.outputs))]
    for value in split.outputs:
        value.name = value.name or b.name("unused")
    inherit(write(b, split, spelling), split.node)
    editor.insert(b, split.node)
    editor.prune(dict.fromkeys(old))


def make_pending(model: ir.Model, found: Found) -> None:
    """Make each split one node, in no spelling: its own may not exist at another opset."""
    with Editor(model) as editor:
        for split, _ in found:
            if split.spelling is not Spelling.SEQUENCE:
                _rewrite(split, Spelling.PENDING, editor.builder(split.node), editor)
    drop_imports(model, {split.node.domain for split, _ in found})


def take_out_fused(
    model: ir.Model, target: Target | None, opset: int | None = None
) -> list[ir.Node]:
    """Inline the fused nodes that the target, or a move to the opset, cannot keep."""

    def must_go(node: ir.Node) -> bool:
        op = op_of(node)
        cannot_move = opset is not None and (op is None or opset < op.oldest_opset)
        return target not in (None, Target.CUSTOM) or cannot_move

    fallbacks.check_fused(model)
    return fallbacks.inline(model, must_go)


def in_standard_ops(model: ir.Model) -> ir.Model:
    """Repair the model in place, and write it without our domain."""
    with ir_versions.constants_apart_from_inputs(model):
        take_out_fused(model, Target.STANDARD)
        emit(model, repair(model).found, Target.STANDARD, set())
    return model
