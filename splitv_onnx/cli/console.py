"""Results go to standard output, and everything else to standard error."""

import sys

from splitv_onnx.errors import ModelError
from splitv_onnx.text import printable


class LinesError(ModelError):
    """Its line breaks are our own. In any other message they came from a model, and are escaped."""


def say(line: str) -> None:
    print(printable(line))


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr)
