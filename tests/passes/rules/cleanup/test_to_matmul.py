import pytest
from graphs import noise, ops
from rewrites import graph, optimized


@pytest.mark.parametrize(
    ("equation", "shape", "is_product"),
    [
        ("bij,jk->bik", (4, 4), True),
        ("bij, kj -> bik", (4, 4), True),
        ("bij,bjk->bik", (4, 4, 4), True),
        ("bij,bkj->bik", (4, 4, 4), True),
        ("bij,jk->bki", (4, 4), False),
        ("bij,ik->bjk", (4, 4), False),
        ("bij,ijk->bik", (4, 4, 4), False),
        ("bii,ik->bik", (4, 4), False),
        ("bij,bij->bij", (4, 4, 4), False),
        ("bij,jk->bik", (1, 4), False),
    ],
)
def test_only_a_matrix_product_is_a_matmul(equation, shape, is_product):
    body = f'y = Einsum <equation = "{equation}"> (x, w)'
    source = graph(body, inputs="float[4, 4, 4] x", rank=3, w=noise(*shape))
    assert ("Einsum" not in ops(optimized(source, (4, 4, 4), atol=1e-5)[0])) == is_product


@pytest.mark.parametrize(("back", "reshapes"), [([-1, 2, 5], 0), ([2, -1, 5], 2)])
def test_reshapes_that_undo_each_other_go(back, reshapes):
    body = "a = Reshape(x, flat) b = MatMul(a, w) y = Reshape(b, back)"
    source = graph(body, inputs="float[n, 2, 6] x", rank=3, flat=[-1, 6], back=back, w=noise(6, 5))
    assert ops(optimized(source, (3, 2, 6), atol=1e-5)[0])["Reshape"] == reshapes


def test_a_product_by_one_number_is_a_mul():
    body = "s = ReduceSum(x, one) y = MatMul(x, s)"
    source = graph(body, inputs="float[n, 6, 1] x", rank=3, one=[1])
    assert ops(optimized(source, (3, 6, 1), atol=1e-5)[0]) == {"ReduceSum": 1, "Mul": 1}


@pytest.mark.parametrize(("batch", "is_product"), [("2", True), ("n", False)])
def test_an_einsum_that_may_broadcast_to_an_empty_batch_stays(batch, is_product):
    body = 'y = Einsum <equation = "bhij,hjk->bhik"> (x, w)'
    source = graph(body, inputs=f"float[{batch}, 3, 5, 4] x", rank=4, w=noise(3, 4, 2))
    assert ("Einsum" not in ops(optimized(source, (2, 3, 5, 4), atol=1e-5)[0])) == is_product
