"""Nets of convolution, pooling, resizing, normalization and recurrent layers."""

from converters.mindspore_sweep.dice import FLOATS, kind

_MODES = ["same", "same", "valid", "pad"]


def _image(d, rank, channels=4, low=7, dtype="float32"):
    return d.input([d.length(1, 3), channels, *d.lengths(rank, low, low + 5)], dtype)


def _sizes(d, rank, low, high):
    return d.randint(low, high) if rank == 1 else d.one_or_each(rank, low, high)


@kind(
    (rank, suffix, mode) for mode in _MODES for rank in (2, 1, 2, 3) for suffix in ("", "Transpose")
)
def convolution(d, variant):
    rank, suffix, mode = variant
    padding = d.of(d.randint(0, 2), d.several(2 * rank, 0, 2) if rank > 1 else 1)
    options = {
        "stride": _sizes(d, rank, 1, 4),
        "pad_mode": mode,
        "padding": padding if mode == "pad" else 0,
        "dilation": _sizes(d, rank, 1, d.of(1, 3) if rank < 3 or not suffix else 1),
        "group": d.of(1, 2, 4) if rank < 3 else 1,
        "has_bias": d.flag(),
    }
    if suffix and rank > 1 and mode == "pad" and d.flag():
        options |= {"output_padding": 1, "stride": d.randint(2, 3)}
    listed = ", ".join(f"{name}={value!r}" for name, value in options.items())
    layer = d.member(f"nn.Conv{rank}d{suffix}(4, 4, {_sizes(d, rank, 1, 3)}, {listed})")
    return f"{layer}({_image(d, rank)})"


@kind(["pad_list", "same", "valid", "pad"])
def deconvolution_to_a_size(d, mode):
    kernel, stride, wanted = d.randint(1, 4), d.randint(1, 3), d.randint(9, 14)
    before, after = d.several(2, 0, 2) if "pad" in mode else (0, 0)
    reached = wanted + before + after - (1 if mode == "same" else kernel)
    pads = (before, after) * 2
    options = {"pad_list": f"'pad', pad_list={pads}", "pad": f"'pad', {pads}"}.get(
        mode, f"'{mode}'"
    )
    layer = d.member(f"ops.Conv2DTranspose(2, {kernel}, {options}, stride={stride})")
    x = d.input([1, 2, reached // stride + 1, reached // stride + 1])
    return f"{layer}({x}, {d.input([2, 2, kernel, kernel])}, (1, 2, {wanted}, {wanted}))"


@kind(
    (name, rank, mode)
    for mode in [*_MODES[1:], "pad"]
    for name in ("Max", "Avg")
    for rank in (1, 2, 3)
)
def pooling_layer(d, variant):
    name, rank, mode = variant
    options = f"{_sizes(d, rank, 1, 4)}, {_sizes(d, rank, 1, 4)}, '{mode}'"
    if mode == "pad":
        options = (
            f"{_sizes(d, rank, 2, 4)}, {_sizes(d, rank, 1, 4)}, 'pad', {_sizes(d, rank, 0, 1)}"
        )
        options += f", ceil_mode={d.flag()}"
        if name == "Max":
            options += f", dilation={d.of(1, 1, 2)}"
        else:
            options += f", count_include_pad={d.flag()}"
            options += f", divisor_override={d.of(None, None, 3)}" * (rank > 1)
    x = _image(d, rank, 2, dtype=d.of("float32", FLOATS))
    return f"{d.member(f'nn.{name}Pool{rank}d({options})')}({x}{d.of('', '', '[0]')})"


@kind(
    [
        "MaxPool3D",
        "AvgPool3D",
        "max_pool2d",
        "avg_pool2d",
        "MaxPoolWithArgmax",
        "mint_max",
        "mint_avg",
    ]
)
def pooling_function(d, name):
    rank = 3 if name.endswith("3D") else 2
    x = _image(d, rank, 2)
    kernel, stride, ceil = _sizes(d, rank, 2, 4), _sizes(d, rank, 1, 4), d.flag()
    pads = d.several(6, 0, 1) if rank == 3 else _sizes(d, 2, 0, 1)
    if name.endswith("3D"):
        tail = f", {d.flag()}, {d.of(0, 0, 5)}" * (name == "AvgPool3D")
        return f"ops.{name}({kernel}, {stride}, 'pad', {pads}, {ceil}{tail})({x})"
    if name == "MaxPoolWithArgmax":
        return f"ops.{name}({kernel}, {stride}, '{d.of('same', 'valid')}')({x})[0]"
    if "max" in name:
        options = f"{kernel}, {stride}, {pads}, {d.of(1, 2)}, ceil_mode={ceil}"
        twin = f"ops.max_pool2d({x}, {options})"
    else:
        options = f"{kernel}, {stride}, {d.of(0, 1)}, {ceil}, {d.flag()}"
        twin = f"ops.avg_pool2d({x}, {options})"
    if not name.startswith("mint"):
        return twin
    unbatched = d.of("", "[0]")
    d.twin = twin + unbatched
    return f"mint.nn.functional.{name[-3:]}_pool2d({x}{unbatched}, {options})"


@kind((name, rank) for name in ("avg", "max") for rank in (2, 1, 2, 3))
def adaptive_pooling(d, variant):
    name, rank = variant
    size = _sizes(d, rank, 1, 7)
    size = (d.of(None, 1), d.of(None, 3)) if rank == 2 and d.random() < 0.2 else size
    x = d.input([d.length(), 2, 12]) if rank == 1 else _image(d, rank, 2, 4)
    return f"ops.adaptive_{name}_pool{rank}d({x}{d.of('', '', '[0]') * (rank > 1)}, {size})"


def _resized(d, rank):
    """Lengths up to 50, since the rounding of float32 shows only at some ratios."""
    high = 50 if rank < 3 else 9
    x = d.input([d.length(1, 2), 1, *d.lengths(rank, 1, high)], d.of("float32", FLOATS))
    return x, d.several(rank, 1, high)


@kind(
    [
        *(("nearest", rank) for rank in (1, 2, 3)),
        *(("nearest-exact", rank) for rank in (1, 2)),
        *(("linear", 1), ("bilinear", 2), ("trilinear", 3), ("bicubic", 2), ("area", 2)),
    ]
)
def interpolation(d, variant):
    mode, rank = variant
    x, size = _resized(d, rank)
    scale = f"scale_factor={d.of(2.0, 3.0, 1.5, 1.7)}"
    how = d.of(f"size={size}", f"size={size}", scale, f"{scale}, recompute_scale_factor=True")
    corners = f", align_corners={d.flag()}" * ("linear" in mode or "cubic" in mode)
    return f"ops.interpolate({x}, {how}, mode='{mode}'{corners})"


@kind(["NearestNeighbor", "NearestNeighborV2", "BilinearV2", "Bicubic", "upsample"])
def resizing(d, name):
    x, size = _resized(d, 2)
    corners, centres = d.of((False, False), (True, False), (False, True))
    if name == "upsample":
        how = d.of(f"{(size[0], 3, 4)}, None", f"None, {(d.of(1.3, 2.0, 2.6), 1.7, 1.0)}")
        layer = d.of("UpsampleNearest3D()", f"UpsampleTrilinear3D({corners})")
        return f"ops.{layer}({x}[..., None], {how})"
    if name == "NearestNeighbor":
        return f"ops.Resize{name}({size}, {corners}, {centres})({x})"
    size = d.tensor(size, "int32") if name == "Bicubic" or d.flag() else size
    return f"ops.Resize{name}({corners}, {centres})({x}, {size})"


@kind(
    (mode, edge) for mode in ("bilinear", "nearest") for edge in ("zeros", "border", "reflection")
)
def grid_sampling(d, variant):
    batch = d.length(1, 3)
    x = d.input([batch, 2, *d.lengths(2, 2, 6)])
    grid = d.input([batch, *d.lengths(2), 2], "float32", -2.5, 2.5)
    return f"ops.grid_sample({x}, {grid}, {variant[0]!r}, {variant[1]!r}, {d.flag()})"


@kind()
def patches(d, _):
    x = _image(d, 2, 2)
    options = (_sizes(d, 2, *bounds) for bounds in ((1, 3), (1, 2), (0, 2), (1, 3)))
    return f"ops.unfold({x}, {', '.join(map(str, options))})"


@kind(["BatchNorm", "LayerNorm", "GroupNorm", "InstanceNorm", "LRN"])
def normalization(d, name):
    epsilon, rank = d.of(1e-5, 0.3), d.randint(1, 3)
    if name == "LayerNorm":
        shape = [*d.lengths(d.randint(1, 2)), *d.several(rank, 2, 4)]
        first = d.randint(1, len(shape) - 1) - d.of(0, 0, len(shape))
        options = f"{tuple(shape[-rank:])}, {first}, {len(shape) - rank}, epsilon={epsilon}"
        return f"{d.member(f'nn.LayerNorm({options})')}({d.input(shape)})"
    if name == "LRN":
        return f"ops.LRN({d.randint(1, 3)}, 1.5, 0.3, {d.of(0.5, 0.75)})({_image(d, 2, 5, 2)})"
    x = _image(d, rank, low=2)
    if name == "InstanceNorm":
        layer = d.member(f"nn.InstanceNorm{rank}d(4, {epsilon})")
        scale, bias = (f"{layer}.{name}.reshape(4{', 1' * rank})" for name in ("gamma", "beta"))
        axes = tuple(range(2, rank + 2))
        spread = f"(ops.var({x}, {axes}, 0, True) + {epsilon}) ** 0.5"
        d.twin = f"({x} - {x}.mean({axes}, True)) / {spread} * {scale} + {bias}"
    elif name == "GroupNorm":
        layer = d.member(f"nn.GroupNorm({d.of(1, 2, 4)}, 4, {epsilon}, {d.flag()})")
    else:
        layer = d.member(f"nn.BatchNorm{rank}d(4, {epsilon}, affine={d.flag()})")
    return f"{layer}({x})"


@kind(["LSTM", "GRU", "RNN", "LSTM", "ops.LSTM", "ops.LSTM"])
def recurrent(d, name):
    batch, layers, ways, bias = d.length(1, 3), d.of(1, 2), d.of(1, 2), d.flag()
    if name == "ops.LSTM":
        layers, ways = d.of((1, 1), (layers, ways))
        widths = [3] + [2 * ways] * (layers - 1)
        count = sum(ways * 8 * (width + 2 + bias * d.of(1, 2)) for width in widths)
        states = [d.input([layers * ways, batch, 2]) for _ in "hc"]
        operands = d.input([3, batch, 3]), *states, d.input([count, 1, 1], "float32", -1, 1)
        return f"ops.LSTM(3, 2, {layers}, {bias}, {ways == 2}, 0.0)({', '.join(operands)})[:3]"
    first = d.flag()
    layer = d.member(
        f"nn.{name}(3, 2, {layers}, has_bias={bias}, batch_first={first}, bidirectional={ways == 2})"
    )
    x = d.input([batch, 2, 3] if first else [2, batch, 3])
    return f"{layer}({x}, None, {d.input([batch], 'int32', 1, 3) if d.flag() else None})"


@kind(["same", "valid"])
def deconvolution_with_a_spare_pad_list(d, mode):
    """A mode other than "pad" should work its padding out, whatever the list says."""
    options = f"3, '{mode}', pad_list={d.several(4, 0, 2)}, stride=2"
    side = 4 if mode == "same" else 3
    operands = d.input([d.length(), 2, side, side]), d.input([2, 2, 3, 3])
    return f"ops.Conv2DTranspose(2, {options})({', '.join(operands)}, (x0.shape[0], 2, 8, 8))"
