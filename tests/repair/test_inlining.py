import numpy as np
import pytest
from graphs import assert_equivalent, noise, ops, parse

import splitv_onnx as sv

HEADER = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
FUNCTIONS = f"""
{HEADER} Two (x) => (b) {{ a, b = Split <num_outputs = 2> (x) }}
{HEADER} Four (x) => (d) {{ a, b, c, d = Split <num_outputs = 4> (x) }}
{HEADER} Outer (x) => (z) {{ y = local.Two(x) z = local.Plain(y) }}
{HEADER} Plain (x) => (y) {{ y = Neg(x) }}"""


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
@pytest.mark.parametrize(
    "body",
    [
        "a, b, t = Split <num_outputs = 3> (x) y = local.Two(t)",
        "t = local.Four(x) y = local.Outer(t)",
        """t = local.Four(x) y = If (c) <then_branch = one () => (float[?] p) { p = local.Outer(t) },
          else_branch = other () => (float[?] q) { q, r, s = Split <num_outputs = 3> (t) }>""",
    ],
)
def test_several_output_counts_load_from_inside_functions(body, step):
    text = f"g (float[24] x, bool c) => (float[?] y) {{ {body} }} {FUNCTIONS}"
    source = parse(text, imports=', "local" : 1')
    model = step(source, "custom")
    assert "Split" not in ops(model)
    assert "Plain" in [function.name for function in model.functions]
    assert_equivalent(source, model, *({"x": noise(24), "c": np.array(c)} for c in (True, False)))
    assert sv.convert(model, "custom").graph.node == model.graph.node
