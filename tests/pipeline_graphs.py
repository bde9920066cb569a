"""Small feature pipelines as text, and every form that the rule `columns` can give one."""

import itertools

from graphs import parse

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.graph.editing import Editor
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rules.pipelines.drafts import drafts_of
from splitv_onnx.passes.rules.pipelines.rewriting import Rewrite
from splitv_onnx.passes.rules.pipelines.search import Survey
from splitv_onnx.shapes.inference import infer
from splitv_onnx.targets.emitting import Target


def pipeline(inputs, body, outputs="float[?, ?] y", ml=2, opset=18, **weights):
    """`ml.` stands for the domain."""
    text = f"g ({inputs}) => ({outputs}) {{ {body.replace('ml.', 'ai.onnx.ml.')} }}"
    return parse(text, opset, imports=f', "ai.onnx.ml" : {ml}', **weights)


def every_draft(source, target="standard"):
    """Yield the model with each draft for the largest of its ends, whether or not it pays."""
    for index in itertools.count():
        model = files.load(source)
        model.opset_imports.setdefault("ai.onnx.ml", 2)
        infer(model)
        with Editor(model) as editor:
            survey = Survey(list(model.graph), Context(editor, Target(target), ()))
            by_end = [list(drafts_of(end, survey.reading, survey.style)) for end in survey.ends()]
            drafts = max(
                by_end, key=lambda own: (own and len(own[0].region.records)) or 0, default=[]
            )
            if index == len(drafts):
                return
            Rewrite(drafts[index]).apply(editor)
        yield sv.convert(files.to_proto(model), target)
