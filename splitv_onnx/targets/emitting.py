"""Choosing each split's spelling for a target, and bringing the model into line with it."""

import enum
from collections import Counter

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.domain import fallbacks, split_v
from splitv_onnx.domain.table import op_of
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.graph import facts, ir_versions
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.imports import drop_imports
from splitv_onnx.graph.integers import may_hold_rest
from splitv_onnx.graph.walking import Scope, scopes
from splitv_onnx.repair import inlining, survey
from splitv_onnx.repair.mending import repair
from splitv_onnx.repair.survey import Found, describe
from splitv_onnx.splits import lowering, slicing
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.reading import resolved_sizes
from splitv_onnx.splits.record import Parts, Sizes, Spelling, Split
from splitv_onnx.splits.writing import rewrite
from splitv_onnx.targets import portability
from splitv_onnx.text import counted


class Target(enum.StrEnum):
    AUTO = "auto"
    STANDARD = "standard"
    PORTABLE = "portable"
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
    if target is not Target.AUTO:
        return set()
    # A function has one output count, and older runtimes abort on overloads. So one count gets
    # SplitV, and the others get standard nodes.
    splits = [split for split in splits if needs_resolving(resolved_sizes(split))]
    counts = Counter(len(split.outputs) for split in splits)
    chosen = max(counts, key=lambda count: (counts[count], count), default=0)
    return {split.node for split in splits if len(split.outputs) == chosen}


def spelling_for(
    split: Split, opset: int, target: Target | None, is_custom: bool, avoid_sizeless: bool = False
) -> Spelling:
    if is_custom:
        return Spelling.CUSTOM
    sizes = resolved_sizes(split)
    if avoid_sizeless and sizes is Parts.EQUAL and opset < lowering.NUM_OUTPUTS:
        return Spelling.EXPANDED
    is_open = needs_resolving(sizes)
    if target is Target.PORTABLE:
        # OpenVINO, among others, silently miscuts parts that come out uneven.
        may_be_uneven = sizes is Parts.LAST_SMALLER and opset >= slicing.BOUNDS_AS_INPUTS
        if may_be_uneven or (is_open and isinstance(sizes, tuple)):
            return Spelling.SLICES
        is_open &= not split.is_resolved
    is_plain = lowering.has_plain_form(sizes, opset) and not is_open
    return Spelling.SPLIT if is_plain else Spelling.EXPANDED


def emit(model: ir.Model, found: Found, target: Target | None, custom: set[ir.Node]) -> list[str]:
    """Rewrite the splits that are faulty or spelled otherwise than wanted, and say what changed."""
    if target is Target.PORTABLE:
        portability.check_sequences(model, found)
    found = [(split, scope) for split, scope in found if split.spelling is not Spelling.SEQUENCE]
    # onnxruntime merges sizeless Splits whatever their output counts, even on tensors that only
    # its other rewrites make equal. So they stay sizeless only while all have one count.
    sizeless = [split for split, _ in found if split.sizes is Parts.EQUAL]
    spell_out_static = len({len(split.outputs) for split in sizeless}) > 1
    spell_out_dynamic = len({len(s.outputs) for s in sizeless if resolved_sizes(s) is s.sizes}) > 1
    written: Counter[Spelling] = Counter()
    measured, limits = [], []
    with Editor(model) as editor:
        for split, scope in found:
            opset, is_custom = editor.builder(split.node).opset, split.node in custom
            spelling = spelling_for(split, opset, target, is_custom, spell_out_dynamic)
            _check_writable(split, scope, opset, is_custom and target is not Target.AUTO)
            is_implicit = spell_out_static and split.sizes is Parts.EQUAL
            if target is Target.PORTABLE:
                is_implicit = not _lists_sizes(split)
                limits.append((describe(split, scope), portability.limit_of(split, spelling)))
            is_rewritten = bool(split.faults) or spelling is not split.spelling
            is_rewritten |= is_implicit and isinstance(resolved_sizes(split), tuple)
            if is_rewritten:
                rewrite(split, spelling, editor)
                written[spelling] += 1
            if spelling is not Spelling.SPLIT and _is_dynamic(split):
                measured.append(split.data)
            # onnx's inference finds the pieces only on a static axis.
            if not scope.in_function and (is_rewritten or is_custom or _is_dynamic(split)):
                _declare_pieces(split, target, is_rewritten)
    facts.undeclare_doubtful(measured)
    drop_imports(model, {split.node.domain for split, _ in found})
    fallbacks.attach(model)
    fallbacks.declare_results(model)
    portability.warn_of_limits(limits)
    changes = [
        f"rewrote {count:,} of {counted(len(found), 'split')} as {spelling.value}"
        + " with explicit sizes" * (spelling is Spelling.SPLIT and target is Target.PORTABLE)
        for spelling, count in written.items()
    ]
    if count := inlining.inline_callers_of_overloads(model):
        fallbacks.attach(model)
        for split, scope in survey.analyse(model):
            if not scope.in_function and split.spelling is Spelling.CUSTOM:
                _declare_pieces(split, target, is_rewritten=False)
        changes.append(
            f"inlined {counted(count, 'function')}: onnxruntime finds no overload inside one"
        )
    return changes


def _declare_pieces(split: Split, target: Target | None, is_rewritten: bool) -> None:
    for value in split.outputs:
        if target is not Target.PORTABLE:
            facts.declare(value)
        elif is_rewritten and not value.is_graph_output():
            # Slices may be clamped, and tract cannot set an input's shape beside a named length.
            value.shape = value.type = None


def _lists_sizes(split: Split) -> bool:
    """Tell whether the node holds its sizes as numbers, with nothing left to work out."""
    given = split.node.inputs[1] if len(split.node.inputs) > 1 else None
    return not isinstance(split.sizes, Parts) and (
        given is None or facts.stored_tensor(given) is not None
    )


def _is_dynamic(split: Split) -> bool:
    return not (
        isinstance(split.axis, int) and isinstance(facts.dim_of(split.data, split.axis), int)
    )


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


def make_pending(model: ir.Model, found: Found) -> None:
    """Make each split one node, in no spelling: its own may not exist at another opset."""
    with Editor(model) as editor:
        for split, _ in found:
            if split.spelling is not Spelling.SEQUENCE:
                rewrite(split, Spelling.PENDING, editor)
    drop_imports(model, {split.node.domain for split, _ in found})


def restore_sliced(model: ir.Model) -> int:
    """Make splits again of the Slices that `portable` wrote, and tell how many."""
    rows = [row for scope in scopes(model) for row in slicing.read_sliced(scope)]
    if rows:
        with Editor(model) as editor:
            for row in rows:
                b = editor.builder(row.nodes[0])
                node = add_split(b, row.data, row.axis, row.sizes, row.outputs)
                inherit(node, row.nodes[0])
                del node.metadata_props[slicing.MARK]
                editor.replace(row.nodes, b)
    return len(rows)


def take_out_functions(model: ir.Model, target: Target | None) -> list[str]:
    """Inline the model's own functions if the target allows none, and say so."""
    count = inlining.inline_functions(model) if target is Target.PORTABLE else 0
    return [f"inlined {counted(count, 'function')}"] if count else []


def take_out_fused(
    model: ir.Model, target: Target | None, opset: int | None = None
) -> list[ir.Node]:
    """Inline the fused nodes that the target, or a move to the opset, cannot keep."""

    def must_go(node: ir.Node) -> bool:
        op = op_of(node)
        cannot_move = opset is not None and (op is None or opset < op.oldest_opset)
        return target not in (None, Target.CUSTOM) or cannot_move

    fallbacks.check_fused(model)
    for node in fallbacks.fused_nodes(model) if target is Target.PORTABLE else ():
        # tract cannot set an input's shape beside a named length.
        for value in (value for value in node.outputs if not value.is_graph_output()):
            value.shape = None
    return fallbacks.inline(model, must_go)


def in_standard_ops(model: ir.Model) -> ir.Model:
    """Repair the model in place, and write it without our domain."""
    with ir_versions.constants_apart_from_inputs(model):
        take_out_fused(model, Target.STANDARD)
        emit(model, repair(model).found, Target.STANDARD, set())
    return model
