"""`split_v` eagerly, under autograd and under torch.export, and its export to ONNX."""

import warnings

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import splitv_onnx as sv

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
export, split_v = sv.converters.torch.export, sv.converters.torch.split_v

# A skipped check is a warning, and must not pass for a check.
pytestmark = pytest.mark.filterwarnings("error:the model:splitv_onnx.errors.SplitVWarning")

FREE = {"x": {0: "batch", 1: "width"}}


class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def with_rest(x):
    return split_v(x, [1, -1, 2], 1)


def numbers(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def op_types(model):
    return [node.op_type for node in model.graph.node]


def assert_pieces(pieces, x, edges, axis=1):
    for got, want in zip(pieces, np.split(x.numpy(), edges, axis), strict=True):
        np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def run(model, x):
    return sv.session(model).run(None, {"x": x.numpy()})


@pytest.mark.parametrize(
    ("sizes", "axis", "edges"),
    [
        ([1, -1, 2], 1, [1, 4]),
        ((0, 6, -1), -1, [0, 6]),
        ([-1], 0, []),
        ([np.int64(1), 1], np.int32(0), [1]),
    ],
)
def test_eager(sizes, axis, edges):
    assert_pieces(split_v(numbers(2, 6), sizes, axis), numbers(2, 6), edges, axis)


@pytest.mark.parametrize(
    ("sizes", "axis"),
    [
        ([3, 4, -1], 1),
        ([3, 4], 1),
        ([-1, -1], 1),
        ([-2, 8], 1),
        ([], 1),
        ([6], 2),
        (6, 1),
        ([6.0], 1),
        ([True, 5], 1),
        ([6], 1.0),
    ],
)
def test_bad_arguments_raise_as_the_reference_does(sizes, axis):
    with pytest.raises((TypeError, ValueError)) as reference:
        sv.SplitV(sizes, axis, np.size(sizes))(np.zeros((2, 6)))
    with pytest.raises(reference.type) as ours:
        split_v(numbers(2, 6), sizes, axis)
    assert str(ours.value) == str(reference.value)


def test_input_must_be_a_tensor():
    with pytest.raises(TypeError, match="must be a tensor, got list"):
        split_v([1, 2], [1, 1], 0)


def test_gradients_of_first_and_second_order_with_a_piece_unused():
    def function(x):
        first, rest, _ = with_rest(x)
        return first * rest.sin()

    x = numbers(2, 6).double().requires_grad_()
    assert torch.autograd.gradcheck(function, x)
    assert torch.autograd.gradgradcheck(function, x)


def test_writing_to_a_piece_leaves_the_input():
    x = numbers(2, 6)
    with_rest(x)[1].zero_()
    assert torch.equal(x, numbers(2, 6))


@pytest.mark.parametrize("strict", [False, True])
def test_torch_export_keeps_one_operator(strict):
    shapes = {"x": {1: torch.export.Dim("width", min=5)}}
    program = torch.export.export(
        Apply(with_rest), (numbers(2, 6),), dynamic_shapes=shapes, strict=strict
    )
    assert [str(node.target) for node in program.graph.nodes].count("splitv.split_v.default") == 1
    assert_pieces(program.module()(numbers(2, 9)), numbers(2, 9), [1, 7])


def test_torch_compile():
    compiled = torch.compile(with_rest, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_pieces(compiled(numbers(2, 7)), numbers(2, 7), [1, 5])


def test_plain_onnx_exporter_takes_the_operator_apart():
    program = torch.onnx.export(Apply(with_rest).eval(), (numbers(2, 6),), dynamic_shapes=FREE)
    assert_pieces(run(program.model_proto, numbers(3, 9)), numbers(3, 9), [1, 7])


@pytest.mark.parametrize(
    ("target", "opset"), [("auto", None), ("standard", 13), ("portable", 11), ("custom", 21)]
)
def test_rest_of_a_dynamic_axis(target, opset):
    model = export(Apply(with_rest), numbers(2, 6), dynamic_shapes=FREE, target=target, opset=opset)
    onnx.checker.check_model(model, full_check=True)
    assert {entry.domain: entry.version for entry in model.opset_import}[""] == (opset or 18)
    assert (op_types(model) == ["SplitV"]) == (target in ("auto", "custom"))
    for width in (3, 4, 11):
        assert_pieces(run(model, numbers(5, width)), numbers(5, width), [1, width - 2])


def test_static_sizes_are_one_standard_split(tmp_path):
    model = export(Apply(with_rest), numbers(2, 6), path=tmp_path / "model.onnx")
    assert op_types(model) == ["Split"]
    assert_pieces(run(tmp_path / "model.onnx", numbers(2, 6)), numbers(2, 6), [1, 4])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int64", "bool"])
def test_element_types(dtype):
    model = export(Apply(with_rest), numbers(2, 6).to(getattr(torch, dtype)))
    element_type = model.graph.output[0].type.tensor_type.elem_type
    assert onnx.helper.tensor_dtype_to_np_dtype(element_type).name == dtype


def test_a_size_that_is_a_dynamic_length():
    module = Apply(lambda x: split_v(x, [x.shape[0], -1], 1))
    model = export(module, numbers(2, 6), dynamic_shapes=FREE)
    assert op_types(model).count("SplitV") == 1
    assert_pieces(run(model, numbers(4, 9)), numbers(4, 9), [4])


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(4, 9)
        self.norm = torch.nn.BatchNorm1d(9)
        self.drop = torch.nn.Dropout()

    def forward(self, features, scale):
        value, gate, extra = split_v(self.drop(self.norm(self.project(features))), [3, 3, -1], -1)
        return {"gated": value * gate.sigmoid() * scale, "extra": extra}


def test_whole_module_is_exported_in_evaluation_mode_and_left_as_found(capfd):
    module = Gated()
    module.norm.eval()
    model = export(module, numbers(2, 4), 2.0, dynamic_shapes=({0: "batch"}, None))
    assert [layer.training for layer in module.modules()] == [True, True, False, True]
    assert capfd.readouterr() == ("", "")
    got = sv.session(model).run(None, {"features": numbers(5, 4).numpy()})
    for ours, theirs in zip(got, module.eval()(numbers(5, 4), 2.0).values(), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_a_branch_on_a_length_is_caught_at_the_second_shape():
    module = Apply(lambda x: with_rest(x if x.shape[1] < 7 else -x))
    with pytest.raises(sv.VerificationError, match=r"differs from PyTorch.*baked in"):
        export(module, numbers(2, 6), dynamic_shapes=FREE)
    assert export(module, numbers(2, 6), dynamic_shapes=FREE, verify=False).graph.output


def test_an_axis_that_the_module_fixes_is_refused():
    module = Apply(lambda x: split_v(x, [1, 3, 2], 1))
    with pytest.raises(sv.ModelError, match=r"dynamic|static"):
        export(module, numbers(2, 6), dynamic_shapes=FREE)


@pytest.mark.parametrize(
    ("module", "inputs", "error", "message"),
    [
        (with_rest, [numbers(2, 6)], sv.UsageError, "must be a torch.nn.Module"),
        (Apply(with_rest), [], sv.UsageError, "give an example tensor"),
        (Apply(with_rest), [numbers(2, 2)], sv.ModelError, "needs at least 3"),
    ],
)
def test_refusals_name_their_cause(module, inputs, error, message):
    with pytest.raises(error, match=message):
        export(module, *inputs)


@pytest.mark.parametrize(
    ("cut", "target"),
    [
        (lambda x: x.chunk(3, 1), "auto"),
        (lambda x: [torch.cat(torch.chunk(x, 3, 1)[::-1], 1)], "portable"),
        (lambda x: x.split(3, 1), "portable"),
    ],
)
def test_chunks_of_a_dynamic_axis_leave_no_sequence(cut, target):
    # Few lengths give split(3) three pieces, and the exporter may warn that it tried no other.
    with warnings.catch_warnings(action="ignore", category=sv.SplitVWarning):
        model = export(Apply(cut), numbers(2, 7), dynamic_shapes=FREE, target=target)
    assert not any("Sequence" in op_type for op_type in op_types(model))
    for length in (7, 8, 9, 11):
        x = numbers(3, length)
        for got, want in zip(run(model, x), cut(x)[:3], strict=True):
            np.testing.assert_array_equal(got, want.numpy(), strict=True)


def test_a_loop_over_all_the_pieces_of_a_dynamic_axis_is_caught():
    module = Apply(lambda x: sum(piece.sum() for piece in x.split(3, 1)))
    with pytest.raises(sv.VerificationError, match="baked in"):
        export(module, numbers(2, 9), dynamic_shapes=FREE)


def test_a_failure_inside_the_exporters_passes_names_its_cause():
    class Failing(ir.passes.InPlacePass):
        def call(self, model):
            raise RuntimeError("no folding for this node")

    with pytest.raises(ir.passes.PassError) as caught:
        ir.passes.PassManager([Failing()])(ir.from_proto(sv.SplitV([1], 0, 1).to_model([1])))
    assert sv.converters.torch._exporting._cause(caught.value) == "no folding for this node"
