"""Two small recommenders, spelled as their exporters do, each with its meaning in numpy."""

import numpy as np
from graphs import noise, parse

FIELDS, DENSE = 24, 3
FEWEST_ROWS = 5


def inputs(batch):
    """Ids and dense values in one float input."""
    ids = np.random.default_rng(batch).integers(FEWEST_ROWS, size=(batch, FIELDS))
    return {"x": np.concatenate([ids, noise(batch, DENSE)], 1, dtype=np.float32)}


def _model(batch, nodes, weights):
    header = f"g (float[{batch}, {FIELDS + DENSE}] x) => (float[{batch}, 1] y)"
    return parse(f"{header} {{ {' '.join(nodes)} }}", 13, 7, **weights)


def _names(prefix, count):
    return ", ".join(f"{prefix}{k}" for k in range(count))


def deepfm(batch, has_equal_tables=False):
    """A Slice, a Cast and two Gathers for each field, as from PyTorch."""
    count, width = FIELDS, 4
    w = {"one": [1], "half": np.float32(0.5), "two": [2]}
    w |= {f"edge{k}": [k] for k in range(count + DENSE + 1)}
    nodes = [f"column{k} = Slice(x, edge{k}, edge{k + 1}, one)" for k in range(count + DENSE)]
    for k in range(count):
        rows = FEWEST_ROWS + (0 if has_equal_tables else k % 7)
        w |= {f"table{k}": noise(rows, width, seed=k) / 4, f"linear{k}": noise(rows, 1, seed=k)}
        nodes.append(f"id{k} = Cast <to = 7> (column{k})")
        nodes.append(f"e{k} = Gather(table{k}, id{k}) l{k} = Gather(linear{k}, id{k})")
    w |= {"hidden": noise(count * width + DENSE, 8) / 4, "bias": noise(8), "top": noise(8, 1)}
    dense = ", ".join(f"column{count + k}" for k in range(DENSE))
    nodes.append(f"""
      e = Concat <axis = 1> ({_names("e", count)}) l = Concat <axis = 2> ({_names("l", count)})
      first = ReduceSum <keepdims = 0> (l, two)
      sum = ReduceSum(e, one) squared = Mul(sum, sum) squares = Mul(e, e) summed = ReduceSum(squares, one)
      cross = Sub(squared, summed) pairs = ReduceSum <keepdims = 0> (cross, two) second = Mul(pairs, half)
      flat = Flatten(e) all = Concat <axis = 1> (flat, {dense})
      h = Gemm(all, hidden, bias) r = Relu(h) deep = MatMul(r, top)
      fm = Add(first, second) y = Add(fm, deep)""")

    def meaning(x):
        ids = x[:, :count].astype(int).T
        e = np.stack([w[f"table{k}"][ids[k]] for k in range(count)], 1)
        first = sum(w[f"linear{k}"][ids[k]] for k in range(count))
        second = (e.sum(1) ** 2 - (e**2).sum(1)).sum(1, keepdims=True) / 2
        hidden = np.hstack([e.reshape(len(x), -1), x[:, count:]]) @ w["hidden"] + w["bias"]
        return [first + second + hidden.clip(0) @ w["top"]]

    return _model(batch, nodes, w), meaning


def towers(batch):
    """A split, and a Dense layer for each field, as from Keras."""
    sizes = [1, 2, 1, 2, 2, 1] * 3
    count, width = len(sizes), 4
    w = {"sizes": sizes, "top": noise(count * width, 1) / 4}
    nodes = [f"{_names('piece', count)} = Split <axis = 1> (x, sizes)"]
    for k, size in enumerate(sizes):
        w |= {f"kernel{k}": noise(size, width, seed=k), f"bias{k}": noise(width, seed=k)}
        nodes.append(
            f"m{k} = MatMul(piece{k}, kernel{k}) a{k} = Add(m{k}, bias{k}) r{k} = Relu(a{k})"
        )
    nodes.append(f"all = Concat <axis = 1> ({_names('r', count)}) y = MatMul(all, top)")

    def meaning(x):
        pieces = enumerate(np.split(x, np.cumsum(sizes[:-1]), 1))
        layers = [(piece @ w[f"kernel{k}"] + w[f"bias{k}"]).clip(0) for k, piece in pieces]
        return [np.hstack(layers) @ w["top"]]

    return _model(batch, nodes, w), meaning
