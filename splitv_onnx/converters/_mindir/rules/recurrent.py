"""The fused recurrent layers: `LSTM` from CPU and GPU, the `Dynamic` ones from Ascend.

MindSpore unrolls the other recurrent layers itself.
"""

from __future__ import annotations

from typing import Any

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout
from splitv_onnx.converters._mindir.rules.indexing import cut_out
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import Tensor, UnsupportedError, known

# Gates by their letters, in ONNX's order.
_LSTM_GATES, _GRU_GATES = "iofc", "zrh"
_LSTM_LAYER = "-_DynamicLSTMCPUGPU/"


def _regated(g: Builder, weights: Tensor, size: int, order: str) -> Tensor:
    """Give weights or biases whose rows hold the gates in `order`, as ONNX wants them."""
    wanted = _LSTM_GATES if len(order) == len(_LSTM_GATES) else _GRU_GATES
    gates = layout.reshape(g, weights, (len(order), size, -1))
    sorted_gates = g.op("Gather", gates, g.vector([order.index(gate) for gate in wanted]))
    return layout.reshape(g, sorted_gates, (1, len(order) * size, *[-1] * (weights.rank > 1)))


def _run(
    g: Builder, op_type: str, x: Tensor, weights: list[Tensor | None], *states: Tensor, **attrs: int
) -> tuple[Tensor, ...]:
    """Give the hidden state at every step, then each state at the last."""
    operands = [y and g.cast(y, x.dtype) for y in (x, *weights, None, *states)]
    steps, *last = g.op_with_outputs(op_type, *operands, shapes=[None] * (1 + len(states)), **attrs)
    return (g.op("Squeeze", steps, g.vector([1])), *last)


def _run_lstm(
    g: Builder, x: Tensor, parts: list[Tensor], order: str, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, ...]:
    """`parts` are the input weights, the hidden weights, and the summed bias if there is one."""
    size = known(hidden.shape[-1], "a hidden size")
    from_input, from_hidden, *bias = (_regated(g, part, size, order) for part in parts)
    zeros = g.constant([[0] * 4 * size], from_input.dtype)
    biases = layout.join(g, [*bias, zeros], 1) if bias else None
    return _run(g, "LSTM", x, [from_input, from_hidden, biases], hidden, cell, hidden_size=size)


@rule("LSTM", ignoring="dropout num_directions")
def _packed_lstm(
    g: Builder,
    x: Tensor,
    hidden: Tensor,
    cell: Tensor,
    packed: Tensor,
    *,
    input_size: int,
    hidden_size: int,
    has_bias: bool,
    num_layers: int,
    bidirectional: bool,
    proj_size: int = 0,
) -> tuple[Tensor, ...]:
    if num_layers != 1 or bidirectional or proj_size:
        raise UnsupportedError("a stacked, two-way or projected ops.LSTM: use nn.LSTM")
    rows = 4 * hidden_size
    middle, end = rows * input_size, rows * (input_size + hidden_size)
    parts = [
        layout.reshape(g, cut_out(g, packed, {0: part}), (rows, -1))
        for part in (slice(middle), slice(middle, end))
    ]
    if has_bias:
        biases = layout.reshape(g, cut_out(g, packed, {0: slice(end, None)}), (-1, rows))
        # nn.LSTM packs two biases only on a GPU, whose kernel adds them. A CPU's reads the first.
        if biases.shape[0] != 1 and _LSTM_LAYER not in g.scope:
            g.caution(
                "has two biases. The model uses only the first, as MindSpore does on a CPU. A GPU "
                "adds both: for that result, use nn.LSTM"
            )
            biases = cut_out(g, biases, {0: slice(1)})
        parts.append(g.op("ReduceSum", biases, g.vector([0]), keepdims=0))
    return _run_lstm(g, x, parts, "ifco", hidden, cell)


_ASCEND_DEFAULTS: dict[str, Any] = {
    "ignoring": "input_size hidden_size is_training placeholder_index",
    "activation": ["tanh"],
    "cell_depth": [1],
    "direction": ["UNIDIRECTIONAL"],
    "keep_prob": [1],
    "num_proj": [0],
    "time_major": [True],
}


@rule("DynamicRNN", cell_type=["LSTM"], use_peephole=[False], **_ASCEND_DEFAULTS)
def _ascend_lstm(
    g: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    lengths: None,
    hidden: Tensor,
    cell: Tensor,
    *,
    forget_bias: float,
    cell_clip: float,
) -> tuple[Tensor, ...]:
    if lengths is not None or forget_bias or cell_clip > 0:
        raise UnsupportedError("seq_length, forget_bias or cell_clip")
    width = known(x.shape[-1], "an input size")
    by_row = layout.swap_axes(g, weights)
    parts = [cut_out(g, by_row, {1: part}) for part in (slice(width), slice(width, None))]
    steps, *_ = _run_lstm(g, x, [*parts, bias], "icfo", hidden, cell)
    return steps, steps  # The third result is the cell state at every step, which ONNX lacks.


@rule("DynamicGRUV2", cell_clip=[-1], **_ASCEND_DEFAULTS)
def _ascend_gru(
    g: Builder,
    x: Tensor,
    input_weights: Tensor,
    hidden_weights: Tensor,
    input_bias: Tensor,
    hidden_bias: Tensor,
    lengths: None,
    hidden: Tensor,
    *,
    gate_order: str,
    reset_after: bool,
) -> tuple[Tensor, ...]:
    if lengths is not None or input_bias is None or hidden_bias is None:
        raise UnsupportedError("seq_length, or a missing bias")
    size = known(hidden.shape[-1], "a hidden size")
    weights = [layout.swap_axes(g, w) for w in (input_weights, hidden_weights)]
    parts = [_regated(g, part, size, gate_order) for part in (*weights, input_bias, hidden_bias)]
    steps, _ = _run(
        g,
        "GRU",
        x,
        [*parts[:2], g.op("Concat", *parts[2:], axis=1)],
        layout.unsqueeze(g, hidden, 0),
        hidden_size=size,
        linear_before_reset=int(reset_after),
    )
    return steps, steps
