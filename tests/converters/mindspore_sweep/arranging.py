"""Nets that reshape, pad, index, assign, create and loop."""

import numpy as np
from converters.mindspore_sweep.dice import ANY, NUMBERS, kind, shortest


def _filled(d, call, shape, dtype=ANY):
    rank = len(shape)
    words = {
        "AXES": lambda: d.axes(rank),
        "AXIS": lambda: d.axis(rank),
        "GAP": lambda: d.axis(rank + 1),
        "ORDER": lambda: tuple(k - rank * d.flag() for k in d.sample(range(rank), rank)),
        "COUNTS": lambda: d.several(d.randint(1, 5), 1, 2),
        "SMALL": lambda: d.randint(-3, 3),
    }
    for word, make in words.items():
        while word in call:
            call = call.replace(word, str(make()), 1)
    return call.replace("#", d.input(shape, dtype))


@kind(
    [
        *("#.reshape(#.shape[0], -1)", "#.reshape(-1, #.shape[-1]).reshape(#.shape)", "#.T"),
        *("ops.flatten(#, start_dim=0, end_dim=AXIS)", "ops.Flatten()(#)", "#.transpose(ORDER)"),
        *("#.swapaxes(AXIS, AXIS)", "#.unsqueeze(GAP)", "ops.stack([#, #], GAP)"),
        *("ops.cat([#, #[...]], AXIS)", "ops.tile(#, COUNTS)", "ops.flip(#, AXES)"),
        *("ops.repeat_interleave(#, 2, AXIS)", "ops.broadcast_to(#, (2,) + #.shape)"),
        *("ops.unstack(#, AXIS)", "ops.chunk(#, 2, AXIS)", "ops.split(#, 2, AXIS)"),
        *("ops.tril(#[None], SMALL)", "ops.triu(#[None], SMALL)", "ops.ones_like(#)"),
        *("ops.zeros(#.shape, #.dtype)", "ops.full(#.shape, 2.5)", "ops.eye(#.shape[0], 3)"),
        *("ops.arange(SMALL, #.shape[0] + 4, 2)", "ops.arange(#.shape[0], -2, -1)"),
        *("ops.nonzero(#)", "ops.masked_select(#, # > 0)", "ops.nonzero(#, as_tuple=True)"),
        *("#.masked_fill(# > 0, 1)", "ops.narrow(#, AXIS, 0, 1)"),
    ]
)
def layout(d, call):
    return _filled(d, call, d.shape())


@kind(["#.squeeze()", "ops.squeeze(#, AXIS)", "mint.squeeze(#, AXIS)", "mint.squeeze(#, AXES)"])
def squeezing(d, call):
    return _filled(d, call, [d.of(1, d.length(d.of(1, 2))) for _ in range(d.randint(1, 4))])


@kind(["flat", "one", "several"])
def rolling(d, how):
    shape = d.shape()
    x, axes = d.input(shape, NUMBERS), d.axes(len(shape))[: 1 if how != "several" else None]
    shifts = d.several(len(axes), -7, 7)
    if how == "flat":
        d.twin = f"Tensor(np.roll({x}.asnumpy(), {shifts[0]}))"
        return f"{d.of('ops', 'mint')}.roll({x}, {shifts[0]})"
    d.twin = f"Tensor(np.roll({x}.asnumpy(), {shifts}, {axes}))"
    return f"ops.roll({x}, {shifts}, {axes})"


@kind(["pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "DepthToSpace", "SpaceToDepth"])
def blocks(d, name):
    x = d.input([d.length(), 8, 4, 6], NUMBERS)
    return f"ops.{name}({x}, 2)" if name.islower() else f"ops.{name}(2)({x})"


@kind(["constant", "reflect", "replicate", "circular", "CONSTANT", "REFLECT", "SYMMETRIC"])
def padding(d, mode):
    rank = d.randint(1, 3)
    x = d.input(d.lengths(rank + 1 + (rank < 3) * d.flag(), 3), d.of("float32", NUMBERS))
    if mode.isupper():
        pairs = tuple(d.several(2, 0, 2) for _ in d.shapes[x])
        return f"{d.member(f'nn.Pad({pairs}, {mode!r})')}({x})"
    value = d.of("", ", 2") * (mode == "constant")
    return f"ops.pad({x}, {d.several(2 * rank, d.of(0, 0, -1), 2)}, {mode!r}{value})"


@kind(["gather", "batch_dims", "elements", "nd", "one_hot", "embedding", "sequence", "strided"])
def gathering(d, name):
    shape = d.shape(2, low=2)
    x, axis = d.input(shape, NUMBERS), d.axis(len(shape))

    def ids(lengths, high=2, low=0):
        return d.input(lengths, ("int32", "int64"), low, high)

    if name == "gather":
        return f"ops.gather({x}, {ids(d.lengths(d.randint(0, 2)))}, {axis})"
    if name == "batch_dims":
        count = d.randint(1, len(shape) - 1)
        axis = d.randint(count, len(shape) - 1) - d.of(0, len(shape))
        return (
            f"ops.gather({x}, {ids(shape[:count] + d.lengths(d.randint(0, 2)))}, {axis}, {count})"
        )
    if name == "elements":
        shape[axis] = d.length()
        return f"ops.gather_elements({x}, {axis}, {ids(shape, low=-2)})"
    if name == "nd":
        return f"ops.gather_nd({x}, {ids([*d.lengths(d.randint(1, 2)), d.randint(1, 2)])})"
    if name == "one_hot":
        return f"ops.one_hot({ids(shape, 5, -1)}, 4, 2.0, -1.0, {d.randint(-1, len(shape))})"
    if name == "embedding":
        layer = d.of("Embedding(5, 3)", "Embedding(5, 3, True)", "EmbeddingLookup(5, 3)")
        return f"{d.member(f'nn.{layer}')}({ids(shape, 5)})"
    if name == "sequence":
        batch, steps = d.sample(range(len(shape)), 2)
        return f"ops.reverse_sequence({x}, {ids([shape[batch]], 3)}, {steps}, {batch})"
    rank = len(shape)
    bounds = d.several(rank, -2, 1), d.several(rank, -3, 6), d.several(rank, 1, 2)
    masks = *d.several(2, 0, 2**rank - 1), 0, *d.of((0, 0), (d.of(1, 2), 0), (0, d.of(1, 2)))
    return f"ops.strided_slice({x}, {', '.join(map(str, bounds + masks))})"


@kind(["none", "add", "update", "nd_add", "ScatterNd", "segments"])
def scattering(d, name):
    shape, dtype = d.shape(low=3), d.of("float32", "float32", "int32", "int64")
    axis, count = d.axis(len(shape)), d.randint(1, 3)
    x = d.input(shape, dtype)

    def places(lengths, along, repeats):
        def make(s):
            drawn = d.numpy.integers(0, 3, s)
            return drawn if repeats else np.argsort(d.numpy.random(s), along)

        return d.input(lengths, ("int32", "int64"), values=make)

    if name in ("none", "add"):
        shape[axis] = count
        ids = places(shape, axis, name == "add")
        return f"ops.tensor_scatter_elements({x}, {ids}, {d.input(shape, dtype)}, {axis}, {name!r})"
    if name == "segments":
        return f"ops.unsorted_segment_sum({x}, {places(shape[:1], 0, True)}, 4)"
    operands = f"{places([count, 1], 0, name != 'update')}, {d.input([count, *shape[1:]], dtype)}"
    if name == "ScatterNd":
        return f"ops.ScatterNd()({operands}, {x}.shape)"
    return f"ops.TensorScatter{'Update' if name == 'update' else 'Add'}()({x}, {operands})"


def _subscript(d, shape, words):
    """Draw what stands between the brackets. Tensors in it never name an element twice.

    No step is negative: beside other entries, MindSpore itself then reads the wrong elements.
    """
    rank, count = len(shape), d.randint(1, len(shape))
    gap = d.randint(0, count) if d.random() < 0.4 else count
    axes = [*range(gap), *range(rank - count + gap, rank)]
    must, entries = d.choice(axes), []
    for axis in axes:
        word = words[0] if axis == must else d.choice([*words, "slice", "all"])
        least = shortest(shape[axis])
        pair = [k - least * (least == shape[axis] and d.flag()) for k in d.sample(range(least), 2)]
        if word == "slice":
            start, stop = d.of("", 0, 1, -2), d.of("", 2, 9, -1)
            entries.append(d.of(f"{start}:{stop}", f"{start}:{stop}:2", f"{start}::3"))
        elif word == "tensor":
            entries.append(d.of(d.tensor(pair), d.tensor([[k] for k in pair]), d.tensor(pair[0])))
        elif word == "mask":
            entries.append(d.input([shape[axis]], "bool"))
        else:
            entries.append(str({"all": ":", "integer": pair[0], "list": pair}[word]))
    if gap < count or d.random() < 0.2:
        entries.insert(gap, "...")
    if d.random() < 0.2:
        entries.insert(d.randint(0, len(entries)), "None")
    return ", ".join(entries)


_SUBSCRIPTS = [
    *(["slice"], ["integer"], ["slice", "integer"], ["tensor"], ["tensor", "integer"], ["list"])
]


@kind([*_SUBSCRIPTS, ["mask"]])
def reading(d, words):
    shape = d.shape(low=3)
    x = d.input(shape, d.of("float32", NUMBERS))
    if words == ["mask"]:
        return d.of(f"{x}[{x} > 0]", f"{x}[..., {d.input(shape[-1:], 'bool')}]")
    return f"{x}[{_subscript(d, shape, words)}]"


@kind([*_SUBSCRIPTS, ["mask"]])
def assigning(d, words):
    shape = d.shape(low=3)
    x = d.input(shape, d.of("float32", "float32", "int32"))
    if words == ["mask"]:
        return f"y = {x} * 2\ny[{x} > 0] = 7\nreturn y"
    where = _subscript(d, shape, words)
    value = d.of("7", f"{x}[{where}] * 3", f"{x}[{where}] * 3", f"{x}.max()")
    return f"y = {x} * 2\ny[{where}] = {value}\nreturn y"


@kind(
    [
        "while #.abs().sum() > 1:\n  # = # * 0.5\nreturn #",
        "i, y = Tensor(0), # * 1\nwhile i < 3:\n  y += #\n  i += 1\nreturn y, i",
        "i, y = 0, # * 0\nwhile i < #.shape[0]:\n  y = y + #[i]\n  i += 1\nreturn y",
        "y = # * 1\nfor i in range(#.shape[0]):\n  y = y * 0.5 + i\nreturn y",
        "y = #.abs() + 1\nsame = y\nwhile y.max() < 50:\n  y *= 2\nreturn y, same",
        "y = #.abs() + 1\nwhile y.sum() < 900:\n  y = y * 2\n  if y.max() > 20:\n    break\n"
        "  y = y + 1\nreturn y - 1",
        "y, n = #.abs(), Tensor(0)\nwhile n < y.min() + 4:\n  n = n + 1\n  if n == 2:\n"
        "    continue\n  # = # + n\nreturn #",
        "y = #.abs() + 1\nwhile y.min() < 30:\n  z = y\n  while z.max() > 2:\n    z = z / 2\n"
        "  y = y * 2 + z\nreturn y",
        "y = #.abs() + 1\nwhile y.max() < 30:\n  y = y * 3\nwhile y.min() > 1:\n  y = y / 2\nreturn y",
        "a, b = #.abs(), #.abs() + 1\nwhile a.max() < 40:\n  a, b = b, a + b\nreturn a, b",
        "y = #.abs() + 1\nwhile y.min() < 99:\n  if y.max() > 30:\n    return -y\n  y = y * 2\nreturn y",
        "y = # * 2\nif #.sum() > 0:\n  y += 1\nelse:\n  y *= 3\nreturn y",
        "y = # * 2\nif #.sum() > 0:\n  y = y + 1\nelif #.shape[0] > 2:\n  y = -y\nreturn y",
        "a, b = Tensor(0.0), Tensor(0.0)\nwhile a < #.max() + 5:\n  a += 2\n  b += 1\nreturn a, b",
    ]
)
def control_flow(d, body):
    return body.replace("#", d.input(d.shape()))


@kind(
    [
        *("y[1:] = #[1:] * 3", "y[:-1] = 7", "y[::2] = #[::2]", "y[-1] = 7", "y[...] = #[0]"),
        *("y[1, 1:] = 7", "y[#.shape[0] // 2 :] = 7", "y[1:1] = 7", "y[:, : #.shape[0]] = 7"),
        *("y[#[:, 0] > 0, 1] = 7", "y = y[#[:, 0] > 0, 1:]", "y = y[#[:, 0] > 9]"),
        *("y = y[:, [0, 2]][..., [1, 0]]", "y = y[:, [0, 2]]\ny[..., 0] = 7", "y[:, 1] += 1"),
        *("y = y[:, [True, False, True]]", "y[:, -1:] = y[:, :1]", "y[None] = 7"),
    ]
)
def subscript_idioms(d, line):
    return f"y = # * 2\n{line}\nreturn y".replace(
        "#", d.input([d.length(2), 3, *d.shape(0, 2)[:2]])
    )
