"""What onnxruntime's CUDA provider makes of a bad id, by its source code, in numpy."""

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class Gather(OpRun):
    """Zeros in place of an error."""

    op_domain = ""

    def _run(self, data, ids, axis=0):
        is_inside = (-len(data) <= ids) & (ids < len(data))
        rows = data[np.where(is_inside, ids, 0)]
        return (rows * is_inside.reshape(*ids.shape, *[1] * (data.ndim - 1)),)


class GatherElements(OpRun):
    """It writes nothing there, and the NaN stands for what the memory held."""

    op_domain = ""

    def _run(self, data, ids, axis=0):
        is_inside = (-data.shape[axis] <= ids) & (ids < data.shape[axis])
        picked = np.take_along_axis(data, np.where(is_inside, ids, 0), axis)
        return (np.where(is_inside, picked, np.nan).astype(data.dtype),)


def answers_on_a_card(model, feeds):
    return ReferenceEvaluator(model, new_ops=[Gather, GatherElements]).run(None, feeds)
