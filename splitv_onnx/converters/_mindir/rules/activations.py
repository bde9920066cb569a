"""Activation functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules.arithmetic import calculate, clamp, select
from splitv_onnx.converters._mindir.rules.splits import equal_parts
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import Tensor, UnsupportedError, known

for _names, _op_type in {
    "Sigmoid": "Sigmoid",
    "Tanh": "Tanh",
    "SeLU SeLUExt": "Selu",
    "Softplus": "Softplus",
    "Softsign": "Softsign",
}.items():
    rule(_names)(functools.partial(calculate, _op_type))

rule("ReLU InplaceReLU")(lambda g, x: g.op("Relu", x) if x.kind == "f" else g.math("Max", x, 0))
rule("ReLU6")(lambda g, x: clamp(g, x, 0, 6))
rule("Elu EluExt")(lambda g, x, alpha: g.op("Elu", x, alpha=float(alpha)))
rule("CeLU")(lambda g, x, alpha: g.math("Mul", g.op("Elu", g.math("Div", x, alpha)), alpha))
rule("LeakyReLUExt")(lambda g, x, slope: g.op("LeakyRelu", x, alpha=float(slope)))
rule("SiLU InplaceSiLU")(lambda g, x: g.op("Mul", x, g.op("Sigmoid", x)))
rule("Mish MishExt")(lambda g, x: g.op("Mul", x, g.op("Tanh", g.op("Softplus", x))))
rule("FastGeLU")(lambda g, x: g.op("Mul", x, g.op("Sigmoid", calculate("Mul", g, x, 1.702))))
rule("Threshold")(lambda g, x, edge, value: select(g, calculate("Greater", g, x, edge), x, value))
rule("HShrink")(lambda g, x, lambd: select(g, g.math("Greater", g.op("Abs", x), lambd), x, 0))
rule("SoftShrink")(lambda g, x, lambd: g.op("Sub", x, clamp(g, x, -lambd, lambd)))


@rule("HSigmoid")
def _hard_sigmoid(g: Builder, x: Tensor) -> Tensor:
    return g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@rule("HSwish")
def _hard_swish(g: Builder, x: Tensor) -> Tensor:
    return g.op("Mul", x, _hard_sigmoid(g, x))


@rule("GeLU GeluExt")
def _gelu(g: Builder, x: Tensor, approximate: int = 1) -> Tensor:
    if meaning("approximate", approximate, {0: False, 1: True}):
        cubic = g.op("Add", x, calculate("Mul", g, calculate("Pow", g, x, 3), 0.044715))
        step = g.op("Tanh", calculate("Mul", g, cubic, math.sqrt(2 / math.pi)))
    else:
        step = g.op("Erf", calculate("Div", g, x, math.sqrt(2)))
    return calculate("Mul", g, g.op("Mul", x, calculate("Add", g, step, 1)), 0.5)


@rule("SoftplusExt")
def _softplus(g: Builder, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = calculate("Mul", g, x, beta)
    soft = calculate("Div", g, g.op("Softplus", scaled), beta)
    return select(g, calculate("Greater", g, scaled, threshold), x, soft)


@rule("PReLU")
def _prelu(g: Builder, x: Tensor, weight: Tensor) -> Tensor:
    return g.op("PRelu", x, g.op("Reshape", weight, g.vector([-1] + [1] * (x.rank - 2))))


@rule("GLU")
def _gated(g: Builder, x: Tensor, axis: int) -> Tensor:
    value, gate = equal_parts(g, x, axis, 2)
    return g.op("Mul", value, g.op("Sigmoid", gate))


@rule("Softmax")
def _softmax(g: Builder, x: Tensor, axis: int | Sequence[int]) -> Tensor:
    if len(g.items(axis)) != 1:
        raise UnsupportedError("a softmax over several axes")
    return g.op("Softmax", x, axis=g.items(axis)[0])


@rule("LogSoftmax LogSoftmaxExt")
def _log_softmax(g: Builder, x: Tensor, axis: int, dtype: object = None) -> Tensor:
    return g.op("LogSoftmax", g.cast(x, g.result_dtype), axis=known(axis, "an axis"))
