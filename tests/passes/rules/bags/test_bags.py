import numpy as np
import onnx
import onnxruntime
import pytest
from bag_loops import WIDTH, counted_loop, fixed, jagged, model, rewritten, stacked, while_loop
from graphs import assert_equivalent, both_sessions, needs_kernel, noise, ops
from rewrites import reasons

LOOPS = [counted_loop, while_loop]
MODES = ["sum", "mean", "max"]
TARGETS = ["standard", "custom"]
OFFSETS = np.array([[0, 1, 2, 3, 4], [0, 3, 6, 9, 11], [0, 9, 10, 11, 12]])


def loop_free(source, *feeds, **settings):
    result = rewritten(source, **settings)[0]
    assert not {"Loop", "SequenceEmpty"} & set(ops(result))
    assert_equivalent(source, result, *feeds, atol=1e-5)
    return result


def ids(*shape):
    return np.random.default_rng(shape).integers(-5, 5, shape)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("has_end", [False, True])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("loop", LOOPS)
def test_bags_with_offsets(loop, mode, has_end, target):
    """The last offsets fall short of the ids in two tables, which one exporter reads past."""
    all_offsets = [OFFSETS[:, :4], OFFSETS[:, :2]]
    # onnxruntime 1.20 cannot run this Loop on an empty bag.
    if (loop, mode) != (counted_loop, "max") or not onnxruntime.__version__.startswith("1.20"):
        all_offsets += [OFFSETS, np.array([[0, 0, 12, 12], [0, 0, 0, 0], [2, 5, 5, 7]])]
    feeds = [{"ids": ids(3, 12), "offsets": offsets} for offsets in all_offsets]
    result = loop_free(stacked([loop(mode, has_end)] * 3), *feeds, target=target, skip="batch")
    differs_from_op = mode == "max" if loop is counted_loop else has_end and mode != "sum"
    assert ops(result)["SplitGather"] == (target == "custom" and not differs_from_op)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("has_end", [False, True])
@pytest.mark.parametrize("loop", LOOPS)
def test_tables_with_inputs_and_modes_of_their_own(loop, has_end, target):
    feeds = {f"ids_{k}": ids(count) for k, count in enumerate([7, 0, 30, 4])}
    offsets = [[0, 2, 7], [0, 0, 0], [0, 29, 30], [0, 9, 9]]  # Never a neighbour's ids.
    feeds |= {f"offsets_{k}": np.array(each) for k, each in enumerate(offsets)}
    source = jagged([loop(mode, has_end) for mode in ("sum", "sum", "mean", "sum")])
    counts = ops(loop_free(source, feeds, target=target))
    assert (counts["SplitGather"], counts["TopK"]) in [(0, 2), (1, 0), (1, 1)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("loop", LOOPS)
def test_per_sample_weights(loop, target):
    feeds = {"ids": ids(3, 12), "offsets": OFFSETS, "weights": noise(3, 12)}
    loop_free(stacked([loop(weighted=True)] * 3), feeds, target=target)


@pytest.mark.parametrize("shape", ["batch, 3", "batch, length", "4, 3"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("loop", LOOPS)
def test_bags_of_a_fixed_length_become_a_gather_and_a_reduction(loop, mode, shape):
    counts = ops(loop_free(fixed([loop(mode)], shape), {"matrix_0": ids(4, 3)}))
    is_guarded = "length" in shape or ("batch" in shape and loop is while_loop)
    assert (counts["Gather"], counts[f"Reduce{mode.title()}"]) == (1, 1)
    assert bool(set(counts) - {"Concat", "Gather", f"Reduce{mode.title()}"}) == is_guarded


@pytest.mark.parametrize(("offsets", "is_fixed"), [([0, 3, 6], True), ([0, 2, 6], False)])
def test_constant_offsets(offsets, is_fixed):
    source = model([counted_loop()], ["int64[9] ids#"], offsets_0=offsets)
    assert ("Less" not in ops(loop_free(source, {"ids_0": ids(9)}))) == is_fixed


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("bad", [5, -6, 2**40])
def test_an_id_outside_its_own_table_is_an_error(target, bad):
    feeds = {"ids": ids(3, 12), "offsets": OFFSETS}
    feeds["ids"][0, 2] = bad
    for session in both_sessions(rewritten(stacked([counted_loop()] * 3), target=target)[0]):
        with pytest.raises(Exception, match=r"bounds|outside|range"):
            session.run(None, feeds)


@pytest.mark.parametrize("target", TARGETS)
def test_huge_and_infinite_rows_stay_in_their_bags(target):
    table = np.float32([[1e30], [np.inf], [np.nan], [1], [1e-20]]).repeat(WIDTH, 1)
    source = stacked([counted_loop()] * 3, **{f"table_{k}": table for k in range(3)})
    feeds = {"ids": np.array([[0, 1, 2, 3, 3, 4]] * 3), "offsets": np.array([[0, 1, 2, 3, 5]] * 3)}
    expected = np.float32([[1e30], [np.inf], [np.nan], [2], [1e-20]]).repeat(3 * WIDTH, 1)
    for session in both_sessions(rewritten(source, target=target)[0]):
        np.testing.assert_array_equal(session.run(None, feeds)[0], expected)


def test_one_long_bag_does_not_pad_the_others():
    """Padded alike, these bags would take over 30 GB."""
    result = rewritten(stacked([counted_loop()], table_0=np.ones((5, WIDTH), np.float32)))[0]
    lengths = np.append(np.arange(40_000) % 2, 50_000)
    starts = lengths.cumsum() - lengths
    feeds = {"ids": np.zeros((1, lengths.sum()), np.int64), "offsets": starts[None]}
    (y,) = both_sessions(result)[0].run(None, feeds)
    np.testing.assert_array_equal(y[:, 0], lengths)


@pytest.mark.parametrize("target", TARGETS)
def test_tables_stored_in_the_bodies(target):
    source = stacked([counted_loop()] * 3)
    loops = [node for node in source.graph.node if node.op_type == "Loop"]
    tables = [tensor for tensor in source.graph.initializer if tensor.name.startswith("table")]
    for loop, table in zip(loops, tables[::-1], strict=True):
        loop.attribute[0].g.initializer.append(table)
        source.graph.initializer.remove(table)
    loop_free(source, {"ids": ids(3, 12), "offsets": OFFSETS}, target=target)


def test_bags_in_a_branch_read_tables_outside_it():
    branch = counted_loop().replace("bag# =", "inner# =")
    text = f"""bag# = If (go) <then_branch = p () => (float[?, ?] inner#) {{ {branch} }},
        else_branch = q () => (float[?, ?] other#) {{ other# = Neg(table#) }}>"""
    source = model([text], ["int64[?] ids#", "int64[?] offsets#", "bool go"])
    result = rewritten(source)[0]
    assert not ops(result)["Loop"]
    feeds = {"ids_0": ids(12), "offsets_0": OFFSETS[1], "go": np.array(True)}
    assert_equivalent(source, result, feeds, atol=1e-5)


def test_a_stale_count_of_ids_is_not_baked_in():
    inputs = ["int64[?] signed#", "int64[?] offsets#"]
    source = model([counted_loop(has_end=True)] * 2, inputs, "ids# = Abs(signed#) ")
    source.graph.value_info.append(onnx.helper.make_tensor_value_info("ids_0", 7, [4]))
    feeds = {"signed": np.arange(12) % 5, "offsets": OFFSETS[2]}
    loop_free(source, {f"{name}_{k}": feeds[name] for name in feeds for k in range(2)})


def test_a_bag_is_not_pooled_with_the_one_that_gives_its_ids():
    from_first = """positive# = Greater(bag_0, unit) chosen# = Cast <to = 7> (positive#)
                    picked# = Reshape(chosen#, flat) """
    loops = [counted_loop(), from_first + counted_loop().replace("ids#", "picked#")]
    feeds = {"ids": ids(2, 12), "offsets": OFFSETS[:2]}
    loop_free(stacked(loops), feeds)


@needs_kernel
@pytest.mark.parametrize("has_other_reader", [False, True])
def test_a_shared_table_is_stored_once(has_other_reader):
    loops = [counted_loop().replace("table#", "table_0")] * 2
    source = stacked(loops, table_0=noise(5000, WIDTH))
    if has_other_reader:
        source.graph.node.append(onnx.helper.make_node("Gather", ["table_0", "ids"], ["z"]))
        source.graph.output.append(onnx.helper.make_tensor_value_info("z", 1, [None] * 3))
    result = loop_free(source, {"ids": ids(2, 12), "offsets": OFFSETS[:2]}, target="custom")
    assert ops(result)["SplitGather"] == (not has_other_reader)
    assert sum(len(tensor.raw_data) for tensor in result.graph.initializer) < 81_000


@pytest.mark.parametrize(
    ("loop", "right", "wrong"),
    [
        (counted_loop(), "Slice(bounds#, v1, far", "Slice(bounds#, v2, far"),
        (counted_loop(), "Gather(ends#, i#)", "Gather(ends#, zero)"),
        (counted_loop(), "Loop(turns#", "Loop(one"),
        (counted_loop(), "Slice(ids#, from#, to#, v0)", "Slice(ids#, from#, to#, v0, v2)"),
        (counted_loop(), "Slice(ids#, from#, to#, v0)", "Slice(ids#, to#, from#, v0)"),
        (counted_loop(), "Gather(table#, taken#)", "Gather <axis = 1> (table#, taken#)"),
        (counted_loop(), "(rows#, v0)", "(rows#, v1)"),
        (counted_loop(), "ReduceSum", "ReduceProd"),
        (counted_loop(), "Cast <to = 9> (yes)", "Less(i#, one)"),
        (counted_loop(weighted=True), "Slice(weights#, from#", "Slice(weights#, v0"),
        (while_loop(), "{0, 0, 0, 0}", "{0, 0, 1, 0}"),
        (while_loop(), "next# = Add(i#, one)", "next# = Add(i#, i#)"),
        (while_loop(), "none#, zero)", "none#, one)"),
        (while_loop(), "Equal(from#, to#)", "Equal(from#, v1)"),
        (while_loop(), "SequenceInsert(so_far#, row#)", "SequenceInsert(so_far#, row#, zero)"),
        (while_loop(), "ConcatFromSequence <axis = 0>", "ConcatFromSequence <axis = 1>"),
        (while_loop("mean"), "Sub(count#, from#)", "Sub(count#, to#)"),
        (while_loop("max"), "Slice(all#, from#, count#)", "Slice(all#, v0, count#)"),
        (while_loop("max"), "Sub(turns#, one)", "Sub(turns#, turns#)"),
    ],
    ids=lambda text: text[:40],
)
def test_a_loop_that_computes_something_else_stays(loop, right, wrong):
    assert right in loop
    assert "bags" not in rewritten(stacked([loop.replace(right, wrong)]))[1].fired


def test_the_report_says_what_was_done_and_why_not():
    source = stacked([counted_loop()] * 3)
    assert "3 Loops over bags with offsets became loop-free ops" in str(rewritten(source)[1])
    assert ops(rewritten(source, skip=["bags"])[0])["Loop"] == 3
    report = rewritten(stacked([counted_loop()]), shapes={"ids": (1, 4), "offsets": (1, 1)})[1]
    assert "the Loop is faster" in reasons(report, "bags")
