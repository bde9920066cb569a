"""The columns of a feature pipeline are read as expressions, and written anew, alike ones at once.

Concat(Scaler(a), Scaler(b))          =>  Scaler(Concat(a, b))
Gather(T, f(LabelEncoder(s)))         =>  one table, with a row for each word and one for all else
MatMul(Concat(OneHotEncoder(s)), W)   =>  a sum of rows of W
"""

from splitv_onnx.passes.rewrite.rule import OverGraph, Rule
from splitv_onnx.passes.rules.pipelines.costs import LAYERS
from splitv_onnx.passes.rules.pipelines.search import PIPELINE_OPS, search

RULE = Rule(
    "columns", {*PIPELINE_OPS, *LAYERS, "Concat"}, OverGraph(search), regroups=True, can_lose=True
)
RULES = (RULE,)
