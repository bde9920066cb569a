"""An Expand that names a length which its input has already, but measures it on another input.

Expand(q[n, 1, 8], [n, 20, 8])  =>  Expand(guard(q), [1, 20, 8])

PyTorch's dynamo exporter writes these. Either `n` might be 1, so nothing is known of the result
until a guard holds the two equal, as their one name declares.
"""

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, guards, symbols
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.elements import Length, as_dim
from splitv_onnx.graph.folding import Folder
from splitv_onnx.graph.internals import readers
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import loses_no_check
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.ranking.classes import declared_names
from splitv_onnx.targets.emitting import Target


def plan(node: ir.Node | None, context: Context) -> Plan | None:
    if node is None or not is_op(node, "Expand") or context.target is Target.PORTABLE:
        return None
    data, folded = node.inputs[0], Folder().fold(node.inputs[1])
    if data is None or folded is None or folded.elements.shape != (facts.rank_of(data),):
        return None
    first, *others = folded.elements
    lengths = [e for e in others if isinstance(e, Length) or (isinstance(e, int) and e > 0)]
    if not isinstance(first, Length) or lengths != others:
        return None
    own, named = (symbols.identity(dim) for dim in (facts.dim_of(data, 0), as_dim(first)))
    names = declared_names(context.model)
    if own == named or own not in names or names[own] != names.get(named):
        return None
    measured = [each.tensor for each in folded.elements if isinstance(each, Length)]
    is_safe = loses_no_check(context, [node], [data, *measured], [node])
    return _Guarded(node, guards.Equal(Length(data, 0), first), lengths) if is_safe else None


@dataclasses.dataclass(frozen=True)
class _Guarded(Plan):
    node: ir.Node
    condition: guards.Equal
    lengths: Sequence[Length | int]

    def apply(self, editor: Editor) -> None:
        b, output = editor.builder(self.node), self.node.outputs[0]
        data = guards.require(b, self.condition.length.tensor, [self.condition])
        shape = b.op("Concat", *(guards.measured(b, each) for each in (1, *self.lengths)), axis=0)
        inherit(b.node("Expand", [data, shape], [output]), self.node)
        editor.replace([self.node], b)
        # Inference keeps the name that a length has, so those that are now known must go first.
        facts.forget(output)
        for reader in readers(output):
            if has_trait(reader, Trait.ELEMENTWISE):
                facts.forget(reader.outputs[0])

    def is_exact(self) -> bool:
        return True
