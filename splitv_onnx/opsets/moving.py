"""Moving everything but the splits to another opset, a node and a version at a time.

Where a version changed an op's form or meaning, `families` has the step across it. Across any
other, a node passes as it is, provided that it uses nothing which the other version lacks.
"""

import dataclasses
from collections import Counter

import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.files.lossless import has_training_info
from splitv_onnx.graph import facts, ir_versions
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import Scope, is_op, node_label, standard_opset, user_functions
from splitv_onnx.opsets import borrowing, families, fitting, schemas
from splitv_onnx.opsets.site import CannotMove, Move, Site
from splitv_onnx.shapes.refinement import infer_node
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.reading import read_split
from splitv_onnx.text import one_line


def move(model: ir.Model, opset: int) -> None:
    """Move a model whose shapes are inferred, and whose splits are pending."""
    if has_training_info(model):
        raise ModelError("the model holds training info, which cannot change opset; strip it first")
    schemas.check_nodes(model)
    roots = [model.graph, *(function.graph for function in user_functions(model))]
    sources = {root: standard_opset(root.opset_imports) or opset for root in roots}
    for root in roots:
        root.opset_imports.pop("ai.onnx", None)
        root.opset_imports[""] = opset
    failures: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], str] = {}
    with Editor(model) as editor:
        mover = _Mover(editor, opset)
        for node in sorted(editor.nodes(), key=_is_constant):
            source = sources[editor.scope(node).root]
            if not node.domain and source != opset and editor.is_live(node):
                op_type, label = node.op_type, node_label(node)
                try:
                    mover.move(node, source, fitting.runs(node, source))
                except CannotMove as error:
                    failures[op_type, str(error)] += 1
                    examples.setdefault((op_type, str(error)), label)
        if failures:
            raise ModelError(_refusal(opset, failures, examples))
        facts.undeclare_doubtful(mover.measured)
    ir_versions.follow_opset(model, opset)


def _refusal(
    opset: int, failures: Counter[tuple[str, str]], examples: dict[tuple[str, str], str]
) -> str:
    named = [
        f"{op_type} '{examples[op_type, why]}'{f' and {count - 1:,} more' * (count > 1)} ({why})"
        for (op_type, why), count in failures.items()
    ]
    return (
        f"cannot move to opset {opset}: {'; '.join(named)}. "
        "Export the model at that opset, or choose one nearer to its own"
    )


class _Mover:
    def __init__(self, editor: Editor, goal: int) -> None:
        self._editor = editor
        self._goal = goal
        self.measured: list[ir.Value] = []
        """The values whose shapes the new nodes read at run time."""

    def move(self, node: ir.Node, opset: int, must_run: bool) -> None:
        """Take a node from an opset to the goal. `must_run` is whether onnxruntime ran its source."""
        s = Site(node, opset, self._editor)
        while (version := schemas.next_version(node.op_type, s.opset, self._goal)) is not None:
            op_type, after = node.op_type, version if version > s.opset else version - 1
            step = self._step(s, version, after)
            if step and not self._survives(s, step, must_run):
                return
            if op_type == node.op_type:
                schemas.drop_idle_attributes(s, after)
            s.opset = after
        fitting.check(node, self._goal)
        if must_run and not fitting.runs(node, self._goal):
            if not schemas.function_opsets(node.op_type, s.opset):
                raise CannotMove("onnxruntime has no kernel for it there")
            self._survives(s, borrowing.write_function, must_run)

    def _step(self, s: Site, version: int, after: int) -> Move | None:
        op_type = s.node.op_type
        if borrowing.needs_function(op_type, s.opset, self._goal):
            return borrowing.write_function
        if not families.knows(version) and schemas.is_changed_at(op_type, version):
            return lambda s: borrowing.ask_converter(s, after)
        return (families.UP if after == version else families.DOWN).get((op_type, version))

    def _survives(self, s: Site, step: Move, must_run: bool) -> bool:
        """Take a step, move what it wrote, and tell whether the node itself is still there."""
        node, read = s.node, s.node.inputs
        try:
            step(s)
        except ModelError:
            raise
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise CannotMove(f"its arguments are malformed: {one_line(error, 80)}") from error
        is_replaced = node.outputs[0].producer() is not node
        if s.pending is not None:
            b, s.pending = s.pending, None
            self._place(b, node, is_replaced, must_run)
        if read != node.inputs:
            self._editor.release(read)
        return not is_replaced and self._editor.is_live(node)

    def _place(self, b: Builder, old: ir.Node, is_replaced: bool, must_run: bool) -> None:
        editor = self._editor
        editor.insert(b, old)
        scope = _at_opset(editor.scope(old), b.opset)
        for node in b.nodes:
            infer_node(node, scope, editor.model)
            if is_op(node, "Shape", "Size") and old.op_type != node.op_type:
                self.measured += filter(None, node.inputs)
        if is_replaced:
            inherit(next((n for n in b.nodes if n.op_type == old.op_type), b.nodes[-1]), old)
            editor.prune([old])
        # A function body also computes what only its other callers need.
        editor.prune(node for node in b.nodes if set(node.outputs).isdisjoint(old.outputs))
        for node in filter(editor.is_live, sorted(b.nodes, key=_is_constant)):
            op_type = node.op_type
            try:
                if op_type == "Split":
                    self._make_pending(node, scope)
                else:
                    self.move(node, b.opset, must_run)
            except CannotMove as error:
                is_itself = op_type == old.op_type
                raise error if is_itself else CannotMove(f"as {op_type}, {error}") from None

    def _make_pending(self, node: ir.Node, scope: Scope) -> None:
        split = read_split(node, scope, self._editor.model)
        if split is None or split.is_refused or not isinstance(split.axis, int):
            raise CannotMove("its sizes do not fit")
        b = self._editor.builder(node)
        add_split(b, split.data, split.axis, split.sizes, split.outputs)
        self._editor.replace([node], b)


def _at_opset(scope: Scope, opset: int) -> Scope:
    return dataclasses.replace(scope, root=ir.Graph([], [], nodes=[], opset_imports={"": opset}))


def _is_constant(node: ir.Node) -> bool:
    """Constants move last, since those that become attributes need not move at all."""
    return is_op(node, "Constant")
