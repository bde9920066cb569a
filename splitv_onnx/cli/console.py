"""Results go to standard output, and everything else to standard error."""

import sys

from splitv_onnx.text import printable


def say(line: str) -> None:
    print(printable(line))


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr)
