"""Small feature pipelines as text, and every form that the rule `columns` can give one."""

import itertools

import numpy as np
import onnx
from graphs import ops, parse, stock_session
from promise import answer, assert_keeps_promise, odd_requests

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


def assert_every_form_keeps_promise(source, feeds, odd=(), target="standard"):
    """`odd` pairs an input's name with a value to put in it. Give how many of those are refused."""
    requests = []
    for name, value in odd:
        requests.append({key: array.copy() for key, array in feeds.items()})
        requests[-1][name].flat[-1] = value
    sized = [feeds, *list(odd_requests(feeds, source))[::2]]
    if "FeatureVectorizer" in ops(source):  # On no rows it ends the process, and may on unequal.
        sized = [feeds]
    elif "OneHot" not in ops(source):  # So does that, in older onnxruntimes.
        sized.append({name: array[:0] for name, array in feeds.items()})
    results = [sv.optimize(source, target), *every_draft(source, target)]
    oracle = stock_session(source, optimized=False)
    oracle.run(None, feeds)
    for result in {each.SerializeToString(): each for each in results}.values():
        onnx.checker.check_model(result)
        assert_keeps_promise(source, result, [*sized, *requests])
    return sum(isinstance(answer(oracle, request), str) for request in requests)


def words(*rows):
    return np.array(rows, object).reshape(len(rows), -1)


def report_of(source, target="standard", **settings):
    step = sv.passes.OptimizePass(target, **settings)
    return files.to_proto(step(files.load(source)).model), step.report
