"""Untrained Keras models that look their words up themselves, exported by tf2onnx."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf
import tf2onnx
from keras import layers

from benchmarks.pipelines.data import CENSUS, CLICKS, Subject, by_column, table


def _embedded(x: Any, words: list[str]) -> Any:
    ids = layers.StringLookup(vocabulary=words)(x)
    return layers.Flatten()(layers.Embedding(len(words) + 1, 8)(ids))


def _one_hot(x: Any, words: list[str]) -> Any:
    return layers.StringLookup(vocabulary=words, output_mode="one_hot")(x)


def _encoded(x: Any, words: list[str]) -> Any:
    ids = layers.StringLookup(vocabulary=words)(x)
    return layers.CategoryEncoding(len(words) + 1, "one_hot")(ids)


def _exported(lane: Callable[..., Any], sizes: tuple[int, ...], hidden: tuple[int, ...]) -> Subject:
    keras.utils.set_random_seed(0)
    feeds, inputs, features = by_column(table(6, sizes)), [], []
    for name, array in feeds.items():
        is_text = array.dtype == object
        inputs.append(x := keras.Input((1,), dtype="string" if is_text else "float32", name=name))
        if is_text:
            features.append(lane(x, sorted(set(array.flat))))
        else:
            mean, variance = float(array.mean()), float(array.var())
            features.append(layers.Normalization(mean=mean, variance=variance)(x))
    y = layers.Concatenate()(features)
    for width in hidden:
        y = layers.Dense(width, "relu")(y)
    net = keras.Model(inputs, layers.Dense(1, "sigmoid")(y))
    signature = [tf.TensorSpec(x.shape, x.dtype, name=x.name) for x in inputs]
    return Subject(tf2onnx.convert.from_keras(net, signature, opset=15)[0], feeds)


BUILDERS = {
    "keras_embedding": partial(_exported, _embedded, CLICKS, (64,)),
    "keras_onehot": partial(_exported, _one_hot, CLICKS, (64,)),
    "keras_linear": partial(_exported, _encoded, CENSUS, ()),
}
