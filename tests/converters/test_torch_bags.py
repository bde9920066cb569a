"""Every kind of EmbeddingBag, as each of PyTorch's exporters really writes it."""

import numpy as np
import onnx
import pytest
from graphs import ops, stock_session

import splitv_onnx as sv

torch = pytest.importorskip("torch")


class Bags(torch.nn.Module):
    def __init__(self, padding_idx):
        super().__init__()
        self.bags = torch.nn.ModuleList(
            torch.nn.EmbeddingBag(
                9, 4, mode=mode, include_last_offset=has_end, padding_idx=padding_idx
            )
            for has_end in (False, True)
            for mode in ("sum", "mean", "max")
        )

    def forward(self, ids, starts, bounds, weights, matrix, matrix_weights):
        pooled = [bag(ids, bounds if bag.include_last_offset else starts) for bag in self.bags]
        pooled += [bag(matrix) for bag in self.bags[:3]]
        pooled += [self.bags[0](ids, starts, weights), self.bags[0](matrix, None, matrix_weights)]
        return torch.cat(pooled, 1)


def inputs(lengths):
    random, bounds = np.random.default_rng(0), np.cumsum([0, *lengths])
    return {
        "ids": random.integers(0, 9, bounds[-1]),
        "starts": bounds[:-1].copy(),
        "bounds": bounds,
        "weights": random.random(bounds[-1], np.float32),
        "matrix": random.integers(0, 9, (len(lengths), 3)),
        "matrix_weights": random.random((len(lengths), 3), np.float32),
    }


# The older exporter refuses a padding_idx.
@pytest.mark.parametrize(("dynamo", "padding_idx"), [(False, None), (True, None), (True, 2)])
def test_bags_become_loop_free_and_give_what_pytorch_does(tmp_path, dynamo, padding_idx):
    net, example, path = Bags(padding_idx).eval(), inputs([2, 1, 3, 1]), tmp_path / "bags.onnx"
    options = {"dynamic_axes": {name: {0: f"{name}_length"} for name in example}}
    if dynamo:
        options = {"dynamic_shapes": [{0: torch.export.Dim.DYNAMIC}] * len(example)}
    tensors = tuple(map(torch.from_numpy, example.values()))
    torch.onnx.export(net, tensors, path, input_names=list(example), dynamo=dynamo, **options)
    source = onnx.load(path)
    assert ops(source)["Loop"] == (22 if padding_idx else 11)
    for target in ("standard", "custom"):
        result = sv.optimize(source, target)
        # With a padding_idx, weights are taken only for bags of a fixed length.
        assert ops(result)["Loop"] == (2 if padding_idx else 0)
        for lengths in ([5], [0, 4, 0, 1, 30, 2, 0]):
            feeds = inputs(lengths)
            expected = net(*map(torch.from_numpy, feeds.values())).detach().numpy()
            (actual,), (before,) = (stock_session(m).run(None, feeds) for m in (result, source))
            np.testing.assert_allclose(actual, before, rtol=1e-5, atol=1e-5)
            if not dynamo:  # This exporter's maximum of an empty bag is not PyTorch's 0.
                actual[np.isneginf(actual)] = 0
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


class MaskedMeans(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = torch.nn.ModuleList(torch.nn.Embedding(9, 4) for _ in range(4))

    def forward(self, ids):
        rows, mask = [table(ids) for table in self.tables], ids != 0
        sums = [
            (rows[0] * mask.unsqueeze(-1)).sum(1),
            (rows[1] * (ids > 0).unsqueeze(-1).expand(-1, -1, 4).float()).sum(1),
            rows[2].masked_fill(~mask[..., None], 0).sum(1),
            torch.bmm(mask.float().unsqueeze(1), rows[3]).squeeze(1),
        ]
        return torch.cat(sums, 1) / mask.sum(1, keepdim=True).clamp(min=1)


@pytest.mark.parametrize("dynamo", [False, True])
def test_masked_means_become_pooled_lookups(tmp_path, dynamo):
    net, path = MaskedMeans().eval(), tmp_path / "means.onnx"
    ids = torch.tensor([[3, 8, 0, 0, 0], [0, 0, 0, 0, 0], [1, 2, 3, 4, 5]])
    options = {"dynamic_axes": {"ids": {0: "batch"}}}
    if dynamo:
        options = {"dynamic_shapes": [{0: torch.export.Dim.DYNAMIC}]}
    torch.onnx.export(net, (ids,), path, input_names=["ids"], dynamo=dynamo, **options)
    result = sv.optimize(onnx.load(path), "custom")
    assert ops(result)["SplitGather"] and not {"Where", "MatMul"} & set(ops(result))
    (actual,) = stock_session(result).run(None, {"ids": ids.numpy()})
    np.testing.assert_allclose(actual, net(ids).detach().numpy(), rtol=1e-5, atol=1e-5)
