"""The layers and losses of `mindspore.nn`, as source text, with inputs for it.

`python -m converters.mindspore_layers` exports each with a dynamic batch, and prints the outcome.
"""

import sys
import warnings

import numpy as np
from converters.mindspore_nets import ms

import splitv_onnx as sv

nn = ms.nn
_RANDOM = np.random.default_rng(0)


def _floats(*shape):
    return _RANDOM.uniform(-2, 2, (2, *shape)).astype(np.float32)


def _ids(count, *shape):
    return _RANDOM.integers(0, count, (2, *shape), np.int32)


def _each(pattern, names):
    return " | ".join(pattern.replace("#", name) for name in names.split())


def _of_rank(rank):
    layers = """AdaptiveAvgPool#d(2) | AdaptiveMaxPool#d(2) | AvgPool#d(2, 2) | MaxPool#d(2, 2)
      | BatchNorm#d(4) | InstanceNorm#d(4) | ConstantPad#d(1, 0.5) | ReflectionPad#d(1)
      | ReplicationPad#d(1) | Conv#d(4, 2, 3) | Conv#dTranspose(4, 2, 3) | Dropout#d(0.5)"""
    return layers.replace("#", str(rank))


_ROWS, _STEPS, _IMAGE, _VOLUME = _floats(6), _floats(4, 6), _floats(4, 6, 6), _floats(4, 4, 4, 4)
_BAGS = _ids(9, 6), np.maximum(_ROWS, 0), _ids(4, 6)
_PLAIN = """CELU ELU FastGelu GELU GLU HShrink HSigmoid HSwish Hardtanh Identity LeakyReLU LogSigmoid
  LogSoftmax Mish PReLU ReLU ReLU6 RReLU SeLU SiLU Sigmoid SoftShrink Softmax Softmin Softsign Tanh
  Tanhshrink Flatten Norm Moments Tril Triu MatrixDiag"""
_CHANCES, _SIGNS = np.abs(_ROWS) / 2, np.sign(_ROWS)
_LOSSES = """BCELoss BCEWithLogitsLoss DiceLoss FocalLoss HuberLoss KLDivLoss L1Loss L1LossExt MAELoss
  MSELoss MultiClassDiceLoss MultiLabelSoftMarginLoss PoissonNLLLoss RMSELoss SmoothL1Loss"""
_MODES = ["", ", target='DEVICE'", ", target='DEVICE', sparse=False", ", max_norm=0.02"]
_BY_INPUTS = [
    ((_ROWS,), _each("#()", _PLAIN)),
    ((_ROWS,), """Dense(6, 3) | DenseBnAct(6, 3, has_bn=True, activation='relu') | Dropout(p=0.5)
      | LayerNorm([6]) | Threshold(0.1, 2.0) | Unflatten(1, (2, 3)) | Roll(1, 1) | L1Regularizer(0.5)
      | ReduceLogSumExp(1) | Pad(((0, 0), (1, 2))) | Pad(((0, 0), (1, 2)), 'SYMMETRIC')"""),
    ((np.abs(_ROWS) + 1,), "LGamma() | DiGamma()"),
    ((np.abs(_ROWS) + 1, np.abs(_ROWS[::-1]) + 1), "LBeta() | IGamma()"),
    ((_ROWS, _ROWS[::-1].copy()), "BiDense(6, 6, 3) | RNNCell(6, 6) | GRUCell(6, 6) | MatMul(False, True)"),
    ((_ROWS, (_ROWS, _ROWS)), "LSTMCell(6, 6)"),
    ((_STEPS,), f"{_of_rank(1)} | LPPool1d(2, 2) | TimeDistributed(nn.Dense(6, 2), 1, 0)"),
    ((_STEPS,), _each("#(6, 3, batch_first=True, bidirectional=True)", "RNN GRU LSTM")),
    ((_STEPS,), "TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 1)"),
    ((_STEPS, _STEPS), "Transformer(6, 2, 1, 1, 8, batch_first=True)"),
    ((_STEPS,) * 3, "MultiheadAttention(6, 2, batch_first=True)"),
    ((_floats(4, 4),), "MatrixDiagPart() | MatInverse() | MatDet()"),
    ((_floats(4, 4), _floats(4)), "MatrixSetDiag()"),
    ((_IMAGE,), f"""{_of_rank(2)} | LPPool2d(2, 2) | Conv2dBnAct(4, 2, 3, has_bn=True) | ChannelShuffle(2)
      | GroupNorm(2, 4) | LRN() | PixelShuffle(2) | PixelUnshuffle(2) | Softmax2d() | ZeroPad2d(1)
      | Upsample((9, 9)) | Upsample((9, 9), mode='bilinear') | CentralCrop(0.5) | ImageGradients()
      | Unfold([1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1]) | FractionalMaxPool2d(2, 3)"""),
    ((_IMAGE, _IMAGE[::-1].copy()), "PSNR() | SSIM(filter_size=3) | MSSSIM(power_factors=(0.5, 0.5), filter_size=3)"),
    ((_VOLUME,), f"{_of_rank(3)} | FractionalMaxPool3d(2, 2)"),
    *(
        ((_floats(1, *[2] * rank), np.arange(2 * 2**rank).reshape(2, 1, *[2] * rank)), f"MaxUnpool{rank}d(2, 2)")
        for rank in (1, 2, 3)
    ),
    ((_ids(9, 3),), "Embedding(9, 4) | Embedding(9, 4, True) | Embedding(9, 4, padding_idx=0) | OneHot(depth=9)"),
    ((_ids(9, 3),), " | ".join(f"EmbeddingLookup(9, 4{mode})" for mode in _MODES)),
    ((_ROWS,), """Linear(6, 3) | DropoutExt() | LayerNormExt([6]) | LogSoftmaxExt(1) | PReLUExt()
      | DenseThor(6, 3)"""),
    ((_ROWS, np.ones(1, np.float32)), "ClipByNorm()"),
    ((_STEPS,), "AvgPool1dExt(2)"),
    ((_IMAGE,), "AvgPool2dExt(2) | MaxPool2dExt(2) | Dropout2dExt() | Conv2dThor(4, 2, 3)"),
    ((_VOLUME,), "AvgPool3dExt(2)"),
    ((_ids(9, 3),), _each("#(9, 4)", "EmbeddingExt EmbeddingThor EmbeddingLookupThor")),
    ((_CHANCES, _CHANCES[::-1].copy()), _each("#()", _LOSSES)),
    ((_ROWS, _SIGNS), "HingeEmbeddingLoss() | SoftMarginLoss()"),
    ((_ROWS, _ids(6)), "CrossEntropyLoss() | NLLLoss() | SoftmaxCrossEntropyWithLogits(True)"),
    ((_ROWS, _ids(6).astype(np.int64)), "MultiMarginLoss()"),
    ((_ROWS, _ids(6, 6)), "MultilabelMarginLoss()"),
    ((_ROWS, _SIGNS, _CHANCES), "GaussianNLLLoss() | TripletMarginLoss() | TripletMarginWithDistanceLoss()"),
    ((_ROWS, _CHANCES, _SIGNS), "MarginRankingLoss()"),
    ((_ROWS, _CHANCES, _SIGNS[:, 0].copy()), "CosineEmbeddingLoss()"),
    *(
        (_BAGS, f"MultiFieldEmbeddingLookup(9, 4, 4, operator='{pooling}'{mode})")
        for pooling in ("SUM", "MEAN", "MAX")
        for mode in _MODES
    ),
]  # fmt: skip
LAYERS = {layer.strip(): inputs for inputs, layers in _BY_INPUTS for layer in layers.split("|")}


def export(layer, dynamic=True, **options):
    """Give the layer and its model. `verify` compares the two, on MindSpore's own terms."""
    ms.set_seed(0)
    net, inputs = eval(f"nn.{layer}"), LAYERS[layer]
    flat = [each for x in inputs for each in (x if isinstance(x, tuple) else [x])]
    names = [f"x{k}" for k in range(len(flat))]
    axes = {f"x{k}": {0: "batch"} for k, x in enumerate(flat) if dynamic and len(x) > 1}
    return net, sv.converters.mindspore.export(
        net, *inputs, input_names=names, dynamic_axes=axes, **options
    )


def _outcome(layer, dynamic):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sv.SplitVWarning)
        try:
            export(layer, dynamic)
        except (sv.SplitVError, ValueError) as error:
            return f"{type(error).__name__}: {error}"
    return " ".join(str(w.message) for w in caught if w.category is sv.SplitVWarning) or "equal"


if __name__ == "__main__":
    for layer in (name for name in LAYERS if name.startswith(tuple(sys.argv[1:]) or "")):
        outcome = _outcome(layer, dynamic=True)
        if "Error" in outcome.partition(":")[0]:
            outcome += f" | static: {_outcome(layer, dynamic=False)}"
        print(layer, " ".join(outcome.split()), sep="\t", flush=True)
