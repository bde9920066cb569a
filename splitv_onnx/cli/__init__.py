"""The `splitv-onnx` program. Exit 0 is success, 1 a fault or a failure, 2 a wrong call."""

import contextlib
import gc
import io
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence

from splitv_onnx import __version__, progress
from splitv_onnx.cli import arguments, bench, convert, inspect, make, optimize, run
from splitv_onnx.cli.console import tell
from splitv_onnx.errors import SplitVError, SplitVWarning, UsageError
from splitv_onnx.text import one_line

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = arguments.Parser(
        prog="splitv-onnx",
        description="Make ONNX models with many fields or branches faster, and export, repair and run their splits.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (make, inspect, convert, optimize, run, bench):
        summary = str(module.__doc__)
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(execute=module.execute)
        module.declare(command)
    try:
        with _program_settings(), progress.shown_on_terminal():
            words = arguments.join_number_lists(sys.argv[1:] if argv is None else argv)
            options = parser.parse_args(words)
            status: int = options.execute(options)
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        tell("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("SPLITV_ONNX_DEBUG"):
            raise
        tell(f"error: {_explain(error)}")
        return 2 if isinstance(error, UsageError) else 1


def _explain(error: Exception) -> str:
    if isinstance(error, SplitVError):
        return str(error)
    if isinstance(error, OSError):
        return f"'{error.filename}': {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "out of memory; --no-verify or a smaller --shape needs less"
    return (
        f"unexpected {type(error).__name__}: {one_line(error)}. The model may be damaged; "
        "if it is not, please report this, with the output under SPLITV_ONNX_DEBUG=1"
    )


@contextlib.contextmanager
def _program_settings() -> Iterator[None]:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        told: set[str] = set()

        def show(message: Warning | str, *_: object, **__: object) -> None:
            if str(message) not in told:
                told.add(str(message))
                tell(f"warning: {message}")

        warnings.simplefilter("ignore")
        warnings.simplefilter("always", SplitVWarning)
        warnings.showwarning = show
        # onnx-ir logs names from the model unescaped, about faults that we report ourselves.
        noisy = logging.getLogger("onnx_ir")
        stack.callback(noisy.setLevel, noisy.level)
        noisy.setLevel(logging.CRITICAL)
        # A large graph is millions of long-lived objects, which the collector would scan often.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(500_000, 20)
        if threading.current_thread() is threading.main_thread():
            # A polite kill unwinds like Ctrl-C, so that no temporary file stays behind.
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield
