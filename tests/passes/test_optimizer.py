import pytest
from rewrites import graph

import splitv_onnx as sv


def test_an_unknown_rule_is_refused():
    with pytest.raises(sv.UsageError, match="the rules are"):
        sv.optimize(graph("y = Neg(x)"), skip=["hoisting"])
