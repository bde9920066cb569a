"""SplitGather's and SplitMatMul's CUDA ops through onnxruntime's CUDA provider."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fused import ID_TYPES, TABLE_TYPES, Gather, random_gather, random_matmul
from onnx import TensorProto, helper

from splitv_onnx.domain.split_gather import Lookup
from splitv_onnx.domain.split_matmul_body import Activation

pytestmark = pytest.mark.cuda

STYLES = ["lookups", "fixed", "offsets", "ends"]
TABLE = np.arange(1, 7, dtype=np.float32)
CASES = {
    "SplitGather": lambda batch=9: random_gather(4, "fixed", widths=[8, 3, 40], batch=batch),
    "SplitMatMul": lambda batch=9: random_matmul(1, (batch,), Activation.GELU),
}


def run(provider, case):
    return provider.session(case.model(function=False)).run(None, case.feeds)[0]


@pytest.mark.parametrize("table_type", TABLE_TYPES)
@pytest.mark.parametrize("id_type", ID_TYPES)
def test_every_type_of_lookup(provider, id_type, table_type):
    for seed, (style, offset_type) in enumerate(itertools.product(STYLES, ["int32", "int64"])):
        case = random_gather(seed, style, id_type, table_type)
        if case.offsets is not None:
            case.offsets = case.offsets.astype(offset_type)
        case.check(run(provider, case))


@pytest.mark.parametrize("activation", Activation, ids=lambda each: each.name)
def test_every_activation(provider, activation):
    for seed, leading in enumerate([(), (2, 9), (70,)]):
        case = random_matmul(seed, leading, activation)
        case.check(run(provider, case))


@pytest.mark.parametrize("op", CASES)
def test_the_kernel_takes_precedence_over_the_function(provider, run_and_place, op):
    case = CASES[op]()
    [output], placed = run_and_place(case.model(), case.feeds)
    case.check(output)
    assert placed == {(op, provider.name)}


@pytest.mark.parametrize("op", CASES)
def test_concurrent_runs_of_any_batch(provider, op):
    case = CASES[op](12000)
    session = provider.session(case.model(function=False))
    [(name, feed)], expected = case.feeds.items(), case.expected()
    axis = 1 - getattr(case, "axis", 1)

    def check(batch):
        [output] = session.run(None, {name: feed.take(range(batch), axis)})
        np.testing.assert_allclose(output, expected[:batch], rtol=1e-5, atol=1e-5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [0, 1, 12000, 33, 0, 700, 2]))


@pytest.mark.parametrize("op", CASES)
def test_a_cuda_graph_replays_it(provider, op):
    case = CASES[op]()
    session = provider.session(case.model(function=False), enable_cuda_graph="1")
    [(name, feed)] = case.feeds.items()
    source, target = provider.upload(feed), provider.upload(np.zeros(case.expected().shape, "f4"))
    binding = session.io_binding()
    binding.bind_ortvalue_input(name, source)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, target)
    for _ in range(4):
        setattr(case, name, np.roll(getattr(case, name), 1, 0))
        source.update_inplace(case.feeds[name])
        session.run_with_iobinding(binding)
        case.check(target.numpy())


def test_an_id_out_of_range_gives_zeros(provider):
    case = Gather(np.array([[3], [-1], [-4]]), TABLE, [Lookup(0, 0, 3, 2)])
    assert run(provider, case).tolist() == [[0, 0], [5, 6], [0, 0]]


def test_the_built_in_gather_treats_such_ids_alike(provider):
    if not provider.computes:
        pytest.skip("the built-in Gather needs a card")
    case = Gather(np.array([[3], [-1], [-4], [2**40]]), TABLE, [Lookup(0, 0, 3, 2)])
    types = {"table": TensorProto.FLOAT, "ids": TensorProto.INT64, "y": TensorProto.FLOAT}
    *inputs, output = (helper.make_tensor_value_info(*each, None) for each in types.items())
    node = helper.make_node("Gather", ["table", "ids"], ["y"])
    graph = helper.make_graph([node], "g", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    feeds = {"table": TABLE.reshape(3, 2), "ids": case.ids.ravel()}
    assert run(provider, case).tolist() == provider.session(model).run(None, feeds)[0].tolist()


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (np.array([["0", "1"]], object), "ids must be int32, int64 or float32"),
        (np.zeros((1, 1), int), "read 2 columns of ids, but its axis 1 has 1"),
    ],
)
def test_wrong_inputs_are_refused_as_on_the_cpu(provider, ids, message):
    model = Gather(np.zeros((1, 2), int), TABLE, [Lookup(1, 0, 3, 2)]).model(function=False)
    model.graph.input[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(ids.dtype)
    with pytest.raises(Exception, match=message):
        provider.session(model).run(None, {"ids": ids})
