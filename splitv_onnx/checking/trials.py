"""Finding made-up inputs that a model accepts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from splitv_onnx.checking.feeds import FeedMaker
from splitv_onnx.errors import ModelError
from splitv_onnx.runtime.running import Feeds, run


def working_feeds(session: Any, maker: FeedMaker) -> Iterator[tuple[Feeds, dict[str, Any]]]:
    """Yield feeds that run, each at other shapes, with their outputs. Raise if none does."""
    first_error, any_ran = None, False
    for shapes in maker.lengths.ladder():
        best = None
        for feeds in (maker.fill(shapes, style) for style in maker.styles(shapes)):
            try:
                best = feeds, run(session, feeds)
            except ModelError as error:
                first_error = first_error or error
                continue
            if not any(map(_is_all_nan, best[1].values())):
                break  # Outputs that are all NaN would agree with anything.
        if best is not None:
            any_ran = True
            yield best
    if first_error and not any_ran:
        raise first_error


def first_working(session: Any, maker: FeedMaker) -> tuple[Feeds, dict[str, Any]]:
    try:
        return next(working_feeds(session, maker))
    except ModelError as error:
        if not maker.makes_any:
            raise
        raise ModelError(f"{error}. Those inputs were made up: try --shape or --input") from error


def _is_all_nan(output: object) -> bool:
    if not isinstance(output, np.ndarray) or output.dtype.kind != "f":
        return False
    return output.size > 0 and bool(np.isnan(output).all())
