"""`optimize --provider cuda` where the provider starts: it verifies, measures and times there."""

import onnx
import pytest
from graphs import noise, parse

pytestmark = pytest.mark.cuda


def test_the_card_is_used(cli, provider):
    names = range(8)
    cuts, products = (", ".join(f"{letter}{k}" for k in names) for letter in "ip")
    nodes = " ".join(f"p{k} = MatMul(i{k}, w{k})" for k in names)
    text = f"""g (float[n, 32] x) => (float[n, 32] y) {{
      {cuts} = Split <axis = 1, num_outputs = 8> (x) {nodes} y = Concat <axis = 1> ({products}) }}"""
    onnx.save(parse(text, **{f"w{k}": noise(4, 4, seed=k) for k in names}), "m.onnx")
    words = ("optimize", "m.onnx", "-o", "o.onnx", "--provider", "cuda", "--shape", "x=4,32")
    status, out, err = cli(*words)
    assert status == 0, err
    assert ("also matches on the card" if provider.computes else "could not confirm") in out
    assert "at x=[4, 32], on the card" in out
    status, out, err = cli(*words, "--measure", "--no-verify")
    assert (status, "measured batch" in out, "estimated" in out) == (0, True, False), err
