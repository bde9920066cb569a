"""Activation functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import (
    Builder,
    Tensor,
    known,
)
from splitv_onnx.converters._mindir.rules.arithmetic import calculate, clamp, select
from splitv_onnx.converters._mindir.rules.splits import equal_parts
from splitv_onnx.converters._mindir.rules.table import rule

for _names, _op_type in {
    "ReLU InplaceReLU": "Relu",
    "Sigmoid": "Sigmoid",
    "Tanh": "Tanh",
    "SeLU SeLUExt": "Selu",
    "Softplus": "Softplus",
    "Softsign": "Softsign",
}.items():
    rule(_names)(functools.partial(calculate, _op_type))

rule("ReLU6")(lambda g, x: clamp(g, x, 0, 6))
rule("Elu EluExt")(lambda g, x, alpha: g.op("Elu", x, alpha=float(alpha)))
rule("CeLU")(lambda g, x, alpha: g.op("Celu", x, alpha=float(alpha)))
rule("LeakyReLUExt")(lambda g, x, slope: g.op("LeakyRelu", x, alpha=float(slope)))
rule("SiLU InplaceSiLU")(lambda g, x: g.op("Mul", x, g.op("Sigmoid", x)))
rule("Mish MishExt")(lambda g, x: g.op("Mul", x, g.op("Tanh", g.op("Softplus", x))))
rule("FastGeLU")(lambda g, x: g.op("Mul", x, g.op("Sigmoid", calculate("Mul", g, x, 1.702))))


@rule("HSigmoid")
def _hard_sigmoid(g: Builder, x: Tensor) -> Tensor:
    return g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@rule("HSwish")
def _hard_swish(g: Builder, x: Tensor) -> Tensor:
    return g.op("Mul", x, _hard_sigmoid(g, x))


@rule("GeLU GeluExt")
def _gelu(g: Builder, x: Tensor, by_tanh: bool = True) -> Tensor:
    if by_tanh:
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
    (only,) = g.items(axis)
    return g.op("Softmax", x, axis=only)


@rule("LogSoftmax LogSoftmaxExt")
def _log_softmax(g: Builder, x: Tensor, axis: int, dtype: object = None) -> Tensor:
    return g.op("LogSoftmax", g.cast(x, g.result_dtype), axis=known(axis, "an axis"))
