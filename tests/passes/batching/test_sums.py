"""Seeded sums of layers, in any order of adding, on inputs that may broadcast."""

import numpy as np
import pytest
from graphs import noise
from promise import assert_keeps_promise
from rewrites import STYLES, batched, each, graph


def drawn(random):
    """Give a model, and the shape of each input after its batch."""
    count, depth, width = random.integers(4, 9), *(random.choice([1, 3, 36], 2))
    middle = [(), (3,)][random.integers(2)]
    data, inputs, body = [
        (
            "p#",
            {"x": depth * count},
            f"{each(count, 'p#', ', ')} = Split <axis = -1, num_outputs = {count}> (x) ",
        ),
        ("x", {"x": depth}, ""),
        ("x#", {f"x{k}": depth for k in range(count)}, ""),
    ][random.integers(3)]
    bias = random.choice(["Add(h#, b#)", "Add(h#, b0)", "Identity(h#)"])
    has_norm = not middle and random.random() < 0.4
    last = "BatchNormalization(a#, g#, c#, m#, v#)" if has_norm else "Identity(a#)"
    body += each(count, f"h# = MatMul({data}, w{random.choice([*'##0'])}) a# = {bias} r# = {last}")
    weights, bias_shape = {"e": noise(width)}, [(width,), (), (*middle, 1)][random.integers(3)]
    for k in range(count):
        weights |= {f"w{k}": noise(depth, width, seed=k) / 6, f"v{k}": 1 + noise(width) ** 2}
        weights |= {f"{name}{k}": noise(width, seed=k + ord(name)) for name in "gcm"}
        weights[f"b{k}"] = np.array(random.standard_normal(bias_shape), np.float32)
    addends = each(count, "r#").split()
    for other in random.choice(["e", "z"], random.integers(3)):
        addends.insert(random.integers(count), other)
        inputs |= {"z": width} if other == "z" else {}
    for left in range(len(addends) - 1, 0, -1):
        at, total = random.integers(left), f"s{left}" if left > 1 else "y"
        body += f" {total} = Add({addends[at]}, {addends[at + 1]})"
        addends[at : at + 2] = [total]
    shapes = {name: (*middle, int(length)) for name, length in inputs.items()}
    declared = (f"float[n{name}, {', '.join(map(str, s))}] {name}" for name, s in shapes.items())
    used = {
        name: array
        for name, array in weights.items()
        if {f"{name},", f"{name})"} & set(body.replace("(", " ").split())
    }
    return graph(body, "y", ", ".join(declared), 2 + len(middle), **used), shapes


@pytest.mark.parametrize("seed", range(60))
def test_the_result_answers_and_refuses_as_its_source(seed):
    source, shapes = drawn(np.random.default_rng(seed))
    target = ("standard", "custom", "portable")[seed % 3]
    model, _ = batched(source, (*STYLES, None)[seed % 4], target)
    requests = [
        {
            name: noise(rows[at % 2], *shape, seed=at)
            for at, (name, shape) in enumerate(shapes.items())
        }
        for rows in ((4, 4), (1, 1), (0, 0), (1, 4), (4, 1), (2, 3))
    ]
    assert assert_keeps_promise(source, model, requests) == (len(shapes) > 1)
