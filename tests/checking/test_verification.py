import numpy as np
import pytest
from graphs import noise, parse

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.checking.inputs.feeds import FeedMaker


def model(body, shape="n, 4", dtype="float", **weights):
    return parse(f"g ({dtype}[{shape}] x) => ({dtype}[?, ?] y) {{ {body} }}", **weights)


FIRST = "y, b = Split <axis = 1, num_outputs = 2> (x)"


@pytest.mark.parametrize("dtype", ["float", "float16", "int64", "string"])
def test_swapped_pieces_are_caught(dtype):
    with pytest.raises(sv.VerificationError, match=r"output 'y' differs .* elements differ"):
        sv.verify(model(FIRST, dtype=dtype), model(FIRST.replace("y, b", "b, y"), dtype=dtype))


def test_a_baked_in_dimension_is_caught_at_the_second_shape():
    baked = model("y = Slice(x, zero, three)", zero=[0], three=[3])
    with pytest.raises(sv.VerificationError, match=r"its shape is \[3, 4\], not \[5, 4\]"):
        sv.verify(model("y = Identity(x)"), baked, inputs={"x": noise(3, 4)})


def test_moved_data_must_match_bit_for_bit():
    nudged = model("y = Mul(x, k)", k=np.float32(1 + 2**-22))
    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(model("y = Identity(x)"), nudged)
    assert "within 0.0001%" in sv.verify(model("y = Identity(x)"), nudged, tolerance=1e-6)


def test_regrouped_arithmetic_gets_a_tolerance_that_still_bites():
    def product(name, scale):
        return model(f"y = MatMul(x, {name})", **{name: noise(4, 4) * np.float32(scale)})

    assert "within 0.01%" in sv.verify(product("w", 1), product("v", 1 + 1e-6))
    with pytest.raises(sv.VerificationError):
        sv.verify(product("w", 1), product("v", 1.01))


def test_outputs_that_are_all_nan_do_not_pass_for_agreement():
    source = "r = ReduceMin(x) y = Log(r)"
    with pytest.raises(sv.VerificationError, match="differ"):
        sv.verify(model(source), model(source.replace("Log", "Sqrt")))


def test_random_draws_are_seeded():
    source = model(
        "a, b = Split <axis = 1, num_outputs = 2> (x) r = RandomNormalLike(a) y = Add(r, b)"
    )
    assert "bit for bit" in sv.verify(source, sv.convert(source, "custom"))


def test_another_interface_is_a_difference():
    other = parse("g (float[n, 4] x) => (float[?, ?] z) { z = Identity(x) }")
    with pytest.raises(sv.VerificationError, match="the outputs differ"):
        sv.verify(model("y = Identity(x)"), other)


def test_nothing_passes_for_verified_when_the_source_cannot_run():
    broken = model("y = Reshape(x, s)", s=[7, 11])
    with pytest.raises(sv.VerificationError, match="cannot run"):
        sv.verify(broken, broken)


def test_both_branches_of_a_flag_are_run():
    def branching(first, second):
        return parse(
            f"""g (float[4] x, bool k) => (float[4] y) {{
              y = If (k) <then_branch = p () => (float[4] r) {{ r = {first}(x) }},
                          else_branch = q () => (float[4] r) {{ r = {second}(x) }}> }}"""
        )

    for other in (branching("Abs", "Neg"), branching("Neg", "Abs")):
        with pytest.raises(sv.VerificationError, match="differ"):
            sv.verify(branching("Neg", "Neg"), other)


def test_optional_inputs_are_made_up_at_their_shape():
    source = parse("g (optional(float[2, 4]) x) => (float[2, 4] y) { y = OptionalGetElement(x) }")
    assert "x=[2, 4]" in sv.verify(source, source)


def test_sizes_on_which_the_source_fails_are_held_to_its_repair():
    source = parse("g (float[6] x, int64[2] s) => (float[?] a, float[?] b) { a, b = Split(x, s) }")
    source.producer_name = "tf2onnx"
    verdict = sv.verify(source, sv.convert(source), inputs={"s": np.array([2, -1])})
    assert "the source's repair" in verdict


def test_the_search_for_a_shape_never_makes_two_dimensions_long():
    """A model that was traced at one length refuses them all, after its work on each."""
    maker = FeedMaker(files.load(model("y = Relu(x)", "n, t")), [], None, None)
    sizes = [np.prod(shape) for shapes in maker.ladder() for shape in shapes.values()]
    assert max(sizes) == 65_536
