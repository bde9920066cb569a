"""Progress of long steps. It shows only under the command line, and only on a terminal."""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Iterator

from tqdm import tqdm

_QUIET_SECONDS = 1.0
_enabled = contextvars.ContextVar("progress", default=False)


@contextlib.contextmanager
def shown_on_terminal() -> Iterator[None]:
    token = _enabled.set(sys.stderr.isatty())
    try:
        yield
    finally:
        _enabled.reset(token)


@contextlib.contextmanager
def step(label: str, total_bytes: int | None = None) -> Iterator[Callable[[int], object]]:
    """Show a clock, or a bar that the yielded function advances, once the step is slow."""
    if not _enabled.get():
        yield lambda _: None
        return
    bar = tqdm(
        desc=label,
        total=total_bytes,
        unit="B",
        unit_scale=True,
        bar_format=None if total_bytes else "{desc}: {elapsed}",
        delay=_QUIET_SECONDS,
        miniters=0,
        leave=False,
    )
    done = threading.Event()

    def keep_ticking() -> None:
        while not done.wait(0.25):
            bar.update(0)

    ticker = threading.Thread(target=keep_ticking, daemon=True)
    ticker.start()
    try:
        yield bar.update
    finally:
        done.set()
        ticker.join()
        bar.close()
