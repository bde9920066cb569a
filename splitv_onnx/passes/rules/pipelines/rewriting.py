"""Putting a draft in place of the nodes that it stands for."""

import dataclasses
from collections import Counter

import onnx_ir as ir

from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.ml import ML_DOMAIN, is_ml_op
from splitv_onnx.graph.walking import node_label
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.pipelines.drafts import Draft
from splitv_onnx.text import counted, some_of

MADE_HERE = "splitv.columns"
"""Marks the nodes that this rule has written, of which it has nothing to complain."""
_ENCODER_WITH_KEYS = 2


@dataclasses.dataclass
class Rewrite(Plan):
    draft: Draft

    def __post_init__(self) -> None:
        draft, nodes = self.draft, self.draft.region.records
        kinds = [name for name, _ in Counter(node.op_type for node in nodes).most_common()]
        count = len(draft.program.terms) + len(draft.matrices) + bool(draft.addend)
        tables = f", with tables for {counted(draft.keys, 'column')}" * bool(draft.keys)
        self._description = (
            f"{counted(len(nodes), 'node')} ({some_of(kinds, 3)}) became {count:,}{tables}, "
            f"into '{node_label(draft.end.nodes[0])}'"
        )

    def apply(self, editor: Editor) -> None:
        draft, end = self.draft, self.draft.end
        builders = list(map(editor.builder, end.nodes))
        b = builders[0]
        values = draft.program.write(b)
        result, addend = values[draft.result], values[draft.addend] if draft.addend else None
        if end.layers:
            for layer, matrix, own in zip(end.layers, draft.matrices, builders, strict=True):
                layer.write(own, result, matrix, addend)
        elif b.nodes and result.producer() is b.nodes[-1]:
            b.rename_last(end.value)
        else:
            b.node("Identity", [result], [end.value])
        if any(node.domain == ML_DOMAIN for node in b.nodes):
            editor.model.opset_imports.setdefault(ML_DOMAIN, _ENCODER_WITH_KEYS)
        if any(is_ml_op(node, "LabelEncoder") for node in b.nodes):
            _allow_keys(editor)
        for node, own in zip(end.nodes, builders, strict=True):
            for new in own.nodes:
                new.meta[MADE_HERE] = True
            editor.insert(own, node)
        editor.prune(end.nodes)

    def is_exact(self) -> bool:
        return all(record.is_exact for record in self.draft.region.records.values())

    def description(self) -> str | None:
        is_second_look = all(MADE_HERE in node.meta for node in self.draft.region.records)
        return None if is_second_look else self._description


def _allow_keys(editor: Editor) -> None:
    """Move to version 2, which changed only LabelEncoder. The old one is a CategoryMapper."""
    imports = editor.model.opset_imports
    if imports[ML_DOMAIN] >= _ENCODER_WITH_KEYS:
        return
    imports[ML_DOMAIN] = _ENCODER_WITH_KEYS
    for node in editor.nodes():
        if is_ml_op(node, "LabelEncoder"):
            words = node.attributes.pop("classes_strings").value
            node.op_type = "CategoryMapper"
            node.attributes.add(ir.AttrStrings("cats_strings", words))
            node.attributes.add(ir.AttrInt64s("cats_int64s", list(range(len(words)))))


def why_not_writable(model: ir.Model, nodes: list[ir.Node]) -> str | None:
    """Give the reason why the model cannot move to version 2, if it has to."""
    if model.opset_imports.get(ML_DOMAIN, 0) >= _ENCODER_WITH_KEYS:
        return None
    if any(ML_DOMAIN in function.opset_imports for function in model.functions.values()):
        return f"a local function holds the model at version 1 of {ML_DOMAIN}"
    if any(is_ml_op(n, "LabelEncoder") and "classes_strings" not in n.attributes for n in nodes):
        return f"a LabelEncoder has no classes, as version 1 of {ML_DOMAIN} demands"
    return None
