"""Tabular models from Keras's own layers, through tf2onnx."""

from __future__ import annotations

from pathlib import Path

import keras
import tensorflow as tf
import tf2onnx
from keras import layers

from models.catalogue import KERAS_GROUPS, KERAS_VOCABULARIES, MODELS
from models.fields import SMALL

WIDTHS = (4, 8, 16)


def _score(features: list[keras.KerasTensor]) -> keras.KerasTensor:
    hidden = layers.Dense(128, "relu")(layers.Concatenate()(features))
    return layers.Dense(1, "sigmoid")(hidden)


def _export(net: keras.Model, name: str, path: Path) -> None:
    signature = [
        tf.TensorSpec((None, *array.shape[1:]), array.dtype, name=label)
        for label, array in MODELS[name].feeds().items()
    ]
    call = tf.function(lambda *inputs: net(list(inputs)), autograph=False)
    tf2onnx.convert.from_function(call, signature, output_path=str(path))


def build(path: Path) -> None:
    """One input, split into an id for each Embedding and a few columns for each Dense."""
    keras.utils.set_random_seed(0)
    sizes = [1] * len(KERAS_VOCABULARIES) + list(KERAS_GROUPS)
    x = keras.Input((sum(sizes),))
    pieces = iter(layers.Lambda(lambda x: tf.split(x, sizes, axis=1))(x))
    features = [
        layers.Embedding(rows, WIDTHS[k % 3], "normal")(keras.ops.squeeze(next(pieces), 1))
        for k, rows in enumerate(KERAS_VOCABULARIES)
    ]
    features += [layers.Dense(8, "relu", bias_initializer="normal")(piece) for piece in pieces]
    _export(keras.Model([x], _score(features)), "keras_tabular", path)


def build_separate(path: Path) -> None:
    """One input for each field, and a Rescaling for each dense one."""
    keras.utils.set_random_seed(0)
    feeds = MODELS["keras_separate"].feeds()
    inputs = [keras.Input((), dtype=array.dtype.name, name=name) for name, array in feeds.items()]
    features = [
        layers.Embedding(rows, 8, "normal")(ids) for rows, ids in zip(SMALL, inputs, strict=False)
    ]
    features += [
        layers.Rescaling(1 + k / 10, offset=-k / 20)(keras.ops.expand_dims(column, 1))
        for k, column in enumerate(inputs[len(SMALL) :])
    ]
    _export(keras.Model(inputs, _score(features)), "keras_separate", path)
