import pytest
from graphs import noise, ops
from rewrites import CAT, cut, graph, optimized


def shuffle_net(units, ending):
    weights = {
        "grouped": [-1, 2, 8, 3, 3],
        "flat": [-1, 16, 3, 3],
        "s": [8, 8],
        "last": noise(4, 16, 1, 1),
    }
    weights |= {"deep": noise(16, 1, 3, 3), "bias": noise(16)}
    body = "a0 = Neg(x) c0 = Relu(x) "
    for k in range(units + 1):
        body += f"""j{k} = {CAT} (a{k}, c{k}) g{k} = Reshape(j{k}, grouped)
            t{k} = Transpose <perm = [0, 2, 1, 3, 4]> (g{k}) s{k} = Reshape(t{k}, flat) """
        if k < units:
            weights[f"w{k}"] = noise(8, 8, 1, 1, seed=k) / 3
            body += cut(f"a{k + 1}, b{k}", data=f"s{k}") + f"c{k + 1} = Conv(b{k}, w{k}) "
    return graph(
        body + ending.replace("#", str(units)), inputs="float[n, 8, 3, 3] x", rank=4, **weights
    )


@pytest.mark.parametrize("units", [1, 2, 5])
@pytest.mark.parametrize(
    ("ending", "gathers"),
    [
        ("d = Conv <group = 16> (s#, deep, bias) r = Relu(d) y = Conv(r, last)", 0),
        ("y = Softmax <axis = 1> (s#)", 1),
    ],
)
def test_shuffles_are_folded_into_the_weights(units, ending, gathers):
    model, report = optimized(shuffle_net(units, ending), (2, 8, 3, 3), atol=1e-4)
    assert (ops(model)["Transpose"], ops(model)["Gather"]) == (0, gathers)
    assert report.after.bytes_copied < report.before.bytes_copied


def test_a_shuffle_whose_shapes_are_computed():
    source = graph(
        f"""p = Neg(x) c = {CAT} (p, x) n = Shape <end = 1> (c) u = Concat <axis = 0> (n, grouped)
        v = Concat <axis = 0> (n, flat) g = Reshape(c, u) t = Transpose <perm = [0, 2, 1, 3, 4]> (g)
        h = Reshape(t, v) {cut("a, b", data="h")} y = Conv(a, w) z = Conv(b, w)""",
        "y z",
        "float[n, 8, 3, 3] x",
        rank=4,
        **{"grouped": [2, 8, 3, 3], "flat": [16, 3, 3], "s": [8, 8], "w": noise(4, 8, 1, 1)},
    )
    assert not ops(optimized(source, (2, 8, 3, 3), atol=1e-4)[0]).keys() & {"Shape", "Transpose"}
