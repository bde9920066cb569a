"""What the MindSpore tests share. Importing it skips them where MindSpore is absent."""

import contextlib
import gc

import pytest

ms = pytest.importorskip("mindspore")
gc.freeze()  # MindSpore collects garbage before every compilation.


class Apply(ms.nn.Cell):
    def __init__(self, function, *arguments):
        super().__init__()
        self.function, self.arguments = function, arguments

    def construct(self, x):
        return self.function(x, *self.arguments)


def run_eagerly(net, x):
    """Under numpy 2, the first eager call into some of MindSpore's libraries fails, once each."""
    for _ in range(3):
        with contextlib.suppress(SystemError):
            return net(ms.Tensor(x))
    return net(ms.Tensor(x))
