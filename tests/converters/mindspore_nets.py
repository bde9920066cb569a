"""What the MindSpore tests share. Importing it skips them where MindSpore is absent."""

import contextlib
import gc

import numpy as np
import pytest

ms = pytest.importorskip("mindspore")
gc.freeze()  # MindSpore collects garbage before every compilation.


class Apply(ms.nn.Cell):
    def __init__(self, function, *arguments):
        super().__init__()
        self.function, self.arguments = function, arguments

    def construct(self, x):
        return self.function(x, *self.arguments)


def run_eagerly(net, *inputs):
    """Under numpy 2, the first eager call into some of MindSpore's libraries fails, once each."""
    for _ in range(3):
        with contextlib.suppress(SystemError):
            return net(*map(ms.Tensor, inputs))
    return net(*map(ms.Tensor, inputs))


def randomized(net):
    """Give a net random weights and statistics, since zeros and ones hide mistakes."""
    generator = np.random.default_rng(0)
    for name, weight in net.parameters_and_names():
        if weight.dtype == ms.float32:
            low = 0.5 if "var" in name else -0.5
            weight.set_data(ms.Tensor(generator.uniform(low, low + 1, weight.shape), ms.float32))
    return net


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [np.asarray(value.asnumpy() if isinstance(value, ms.Tensor) else value)]
