"""Export a TensorFlow split with -1 on a dynamic axis: python export_tensorflow.py OUT.onnx"""

import sys

import numpy as np
import tensorflow as tf

import splitv_onnx as sv


def centre_body(x: tf.Tensor) -> tf.Tensor:
    header, body, checksum = tf.split(x, [1, -1, 2], axis=1)
    return tf.concat([header, body - tf.reduce_mean(body, 1, keepdims=True), checksum], axis=1)


model = sv.converters.tensorflow.export(
    centre_body,
    tf.TensorSpec([None, None], tf.float32),
    path=sys.argv[1] if len(sys.argv) > 1 else "centre_body.onnx",
)
(y,) = sv.session(model).run(None, {"x": np.ones((3, 7), np.float32)})
print(y.shape)
