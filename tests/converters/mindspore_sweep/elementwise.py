"""Nets of arithmetic, activations, reductions and products."""

import re

import numpy as np
from converters.mindspore_sweep.dice import ANY, FLOATS, INTEGERS, NUMBERS, kind, shortest

_ANYWHERE = "abs asinh atan ceil cos cosh erf erfc exp expm1 floor neg round sign sin sinh square"
_DOMAINS = {
    **dict.fromkeys(f"{_ANYWHERE} tanh trunc sigmoid".split(), (-4, 4)),
    **dict.fromkeys(["acos", "asin", "atanh", "tan"], (-0.9, 0.9)),
    **dict.fromkeys(
        ["acosh", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal"], (1.1, 9)
    ),
}


@kind(_DOMAINS)
def unary(d, name):
    x = d.input(d.shape(0), FLOATS if d.flag() else NUMBERS, *_DOMAINS[name])
    d.twin = f"ops.{name}({x})"
    return f"{d.of('ops', 'mint')}.{name}({x})"


@kind(
    [
        *(
            f"ops.{name}(#)"
            for name in ["isnan", "isinf", "isfinite", "sign", "nan_to_num", "round", "relu"]
        ),
        *("ops.maximum(#, -#)", "ops.minimum(-#, #)", "ops.clamp(#, -1, 1)", "# >= #"),
        *("#.astype(ms.bool_)", "ops.nan_to_num(#, 1.0, 2.0, -3.0)", "ops.trunc(#)"),
    ]
)
def special_values(d, call):
    special = [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -0.5]
    # What these make of a NaN depends on the device, in MindSpore too.
    special = special[1:] if re.search("sign|relu|imum|clamp", call) else special
    x = d.input([d.length(), 9], FLOATS, values=lambda shape: d.numpy.choice(special, shape))
    return call.replace("#", x)


@kind(["erfc", "softplus", "logsigmoid", "mish", "gelu", "silu", "softmax", "log_softmax"])
def extreme_values(d, name):
    return f"ops.{name}({d.input([d.length(), 6], 'float32', -80, 40)})"


@kind(
    [
        *(f"A {sign} B" for sign in ["+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!="]),
        *(
            f"ops.{name}(A, B)"
            for name in ["maximum", "minimum", "atan2", "logical_and", "logical_xor"]
        ),
        *("mint.add(A, B, alpha=2)", "mint.sub(A, B, alpha=3)", "ops.RealDiv()(A, B)"),
        *("ops.Div()(A, B)", "ops.where(A > 0, A, B)", "ops.clamp(A, B)", "ops.pow(B, A.abs())"),
        *("ops.SquaredDifference()(A, B)", "ops.lerp(A, B, 0.25)"),
    ]
)
def binary(d, call):
    shape, dtype = d.shape(0), d.choice(ANY)
    a = d.input(shape, dtype, -3, 3)
    if call[0] == "A" and d.flag():
        b = d.of("2", "-3", "0.5", "2.0", "True")
    else:
        b = d.input(d.broadcastable(shape), d.of(dtype, dtype, d.choice(ANY)), 1, 4)
    return call.replace("(A", f"({a}").replace(" A", f" {a}").replace("A ", f"{a} ").replace("B", b)


@kind(
    [
        *("A % B", "A // B", "ops.fmod(A, B)", "ops.remainder(A, B)", "ops.Mod()(A, B)"),
        *("ops.FloorMod()(A, B)", "ops.FloorDiv()(A, B)", "ops.TruncateDiv()(A, B)"),
        *("ops.TruncateMod()(A, B)", "mint.remainder(A, B)", "mint.fmod(A, B)"),
        *(f"ops.div(A, B, rounding_mode='{mode}')" for mode in ("floor", "trunc")),
    ]
)
def division(d, call):
    """Multiples of the divisor are where the ways to round part."""
    dtype = d.of("float32", "float32", "float64", d.choice(NUMBERS))
    unit = d.of(0.1, 0.3, 0.5) if dtype[0] == "f" else 1
    signs = [1] if dtype[0] == "u" else [1, -1]

    def multiples(low, high):
        return lambda s: d.numpy.integers(low, high, s) * d.numpy.choice(signs, s) * unit

    a = d.input([d.length(), 16], dtype, values=multiples(0, 60))
    is_scalar = call[0] == "A" and d.flag()
    b = (
        repr(unit * d.choice(signs) * 2)
        if is_scalar
        else d.input([16], dtype, 0, 0, multiples(1, 4))
    )
    return call.replace("A", a).replace("B", b)


@kind(["A & B", "A | B", "A ^ B", "~A", "A & 5", "A & 7", "ops.bitwise_or(A, B)", "A | 9"])
def bitwise(d, call):
    shape, dtype = d.shape(), d.choice((*INTEGERS, "bool"))
    bound = 100 if dtype[-1] == "8" or dtype == "int16" else 2e9
    call = call.replace("A", d.input(shape, dtype, -bound, bound))
    return call.replace("B", d.input(d.broadcastable(shape), dtype, -bound, bound))


@kind()
def cast(d, _):
    wanted = d.choice(ANY).replace("bool", "bool_")
    return f"{d.input(d.shape(0), ANY, 0 if wanted[0] == 'u' else -4)}.astype(ms.{wanted})"


_PLAIN = "relu relu6 silu selu mish softsign hardswish hardsigmoid fast_gelu logsigmoid tanhshrink"


@kind(
    [
        *(f"ops.{name}(#)" for name in _PLAIN.split()),
        *(f"ops.{name}(#, ALPHA)" for name in ["celu", "leaky_relu", "hardshrink", "softshrink"]),
        *(f"ops.{name}(#, AXIS)" for name in ["softmax", "log_softmax", "softmin"]),
        *("ops.elu(#)", "ops.gelu(#)", "ops.gelu(#, 'tanh')", "ops.hardtanh(#, -ALPHA, 1.0)"),
        *("ops.softplus(#, 2, 3)", "ops.threshold(#, ALPHA, 7.0)", "ops.Softmax(AXIS)(#)"),
    ]
)
def activation(d, call):
    shape = d.shape()
    call = call.replace("AXIS", str(d.axis(len(shape)))).replace("ALPHA", d.of("0.3", "2.0"))
    return call.replace("#", d.input(shape, FLOATS, -8, 8))


@kind(["prelu", "glu"])
def activation_by_channel(d, name):
    x = d.input([d.length(), 4, *d.lengths(d.randint(0, 2))], FLOATS)
    return f"ops.glu({x}, 1)" if name == "glu" else f"{d.member(f'nn.PReLU({d.of(1, 4)})')}({x})"


@kind(
    [
        *(f"ops.Reduce{name}(KEEP)(#, AXES)" for name in ["Sum", "Mean", "Max", "Min", "Prod"]),
        *(f"ops.{name}(#, AXES, KEEP)" for name in ["sum", "mean", "amax", "amin", "logsumexp"]),
        *(f"mint.{name}(#, AXES, KEEP)" for name in ("sum", "mean")),
        *("ops.all(# > -2, AXES, KEEP)", "ops.any(# > 1, AXES, KEEP)", "ops.prod(#, AXIS, KEEP)"),
        *("#.sum()", "#.max()", "#.mean()", "#.min()"),
        *("ops.cumsum(#, AXIS)", "ops.CumSum(KEEP, True)(#, AXIS)", "ops.count_nonzero(#, AXES)"),
    ]
)
def reduction(d, call):
    shape = d.shape()
    axes = d.of(d.axis(len(shape)), d.axes(len(shape)), ())
    call = call.replace("AXES", str(axes)).replace("AXIS", str(d.axis(len(shape))))
    high = 1.2 if "rod" in call else 3
    return call.replace("KEEP", str(d.flag())).replace("#", d.input(shape, NUMBERS, -high, high))


@kind(
    [
        *(f"ops.{name}(#, AXES, DDOF, KEEP)" for name in ("std", "var", "var_mean", "std_mean")),
        *("#.std()", "#.var()", "#.std(AXIS, DDOF, KEEP)", "#.var(AXIS, DDOF, KEEP)"),
        *("ops.norm(#)", "ops.norm(#, ORDER, AXIS, KEEP)", "ops.LpNorm(AXES, POWER, KEEP)(#)"),
        *("ops.L2Normalize(AXIS, 0.5)(#)", "ops.ReduceStd(AXES, KEEP, KEEP)(#)"),
        *("ops.LpNorm(AXIS, POWER, KEEP, 3.0)(#)", "mint.norm(#, POWER + 1, AXIS, KEEP)"),
    ]
)
def spread(d, call):
    shape = d.shape(low=2)
    words = {
        "AXES": d.axes(len(shape)),
        "AXIS": d.axis(len(shape)),
        "DDOF": d.of(0, 1),
        "KEEP": d.flag(),
        "ORDER": d.of(0, 1, 2, 3, -1, 1.5, "np.inf", "-np.inf"),
        "POWER": d.of(0, 1, 2, 3),
        "#": d.input(shape, FLOATS),
    }
    for word, value in words.items():
        call = call.replace(word, str(value))
    return call


@kind(
    [
        *(
            f"ops.{name}(#, AXIS, KEEP)"
            for name in ["max", "min", "argmax", "argmin", "sort", "argsort"]
        ),
        *("ops.argmax(#)", "ops.argmin(#, None, KEEP)", "ops.ArgMaxWithValue(AXIS, KEEP)(#)"),
        *("ops.Argmax(AXIS)(#)", "ops.topk(#, COUNT, AXIS, KEEP)", "mint.argmax(#, None, KEEP)"),
    ]
)
def ranking(d, call):
    shape = d.shape()
    axis = d.axis(len(shape))
    x = d.distinct(shape) if "sort" in call or "topk" in call else d.input(shape, NUMBERS)
    call = call.replace("COUNT", str(d.randint(1, shortest(shape[axis]))))
    return call.replace("AXIS", str(axis)).replace("KEEP", str(d.flag())).replace("#", x)


@kind(["matmul", "MatMul", "BatchMatMul", "Dense", "dense", "BiasAdd", "outer"])
def product(d, name):
    rows, inner, columns = d.lengths(3)
    dtype = d.of("float32", "float32", d.choice(NUMBERS))
    lead = d.lengths(d.randint(name == "BatchMatMul", 2) * (name != "MatMul"), 1, 3)
    if name == "Dense":
        layer = d.member(f"nn.Dense(3, 2, has_bias={d.flag()}, activation={d.of(None, 'tanh')!r})")
        return f"{layer}({d.input([*lead, rows, 3])})"
    if name == "dense":
        return f"ops.dense({d.input([*lead, 3])}, {d.input([2, 3])}, {d.of('None', d.input([2]))})"
    if name == "BiasAdd":
        return f"ops.bias_add({d.input([rows, 3, *lead], dtype)}, {d.input([3], dtype)})"
    if name == "outer":
        return f"ops.outer({d.input([rows], dtype)}, {d.input([columns], dtype)})"
    if name == "matmul":
        left = d.of([*lead, rows, inner], [inner])
        right = d.of([*d.broadcastable(lead), inner, columns], [inner])
        return f"ops.matmul({d.input(left, dtype)}, {d.input(right, dtype)})"
    flips = d.flag(), d.flag()
    a = d.input([*lead, *[rows, inner][:: -1 if flips[0] else 1]], dtype)
    b = d.input([*lead, *[inner, columns][:: -1 if flips[1] else 1]], dtype)
    return f"ops.{name}{flips}({a}, {b})"
