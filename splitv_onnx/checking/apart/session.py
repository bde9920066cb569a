"""A session that lives in the worker, and that `running.run` takes like any other."""

import contextlib
import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.apart import process, worker
from splitv_onnx.errors import ModelError, UnavailableError
from splitv_onnx.runtime import installed, library, other_libraries, running, sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.targets.emitting import in_standard_ops

Outcome = dict[str, Any] | ModelError
"""The outputs by name, or why there are none."""

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_FIRST_WITH_DATA_FOLDER = (1, 22)

_keys = itertools.count()


class Argument(NamedTuple):
    name: str
    type: str


class Session:
    """Runs on the CPU, and opens itself again after a crash. Raises ModelError if it cannot load."""

    def __init__(
        self,
        model: files.ModelSource,
        *,
        with_library: bool,
        libraries: Sequence[str] = (),
        rewrites: bool = False,
        is_own: bool = False,
    ) -> None:
        """`rewrites` are onnxruntime's. `is_own` lets this change the model, to spare a copy."""
        self._runtime, self._key = installed.onnxruntime(), next(_keys)
        self._leeway: int | None = None
        self._last: Feeds = {}
        kernels = library.get_library_path() if with_library and library.find_library() else None
        entries = {"session.intra_op.allow_spinning": "0"}
        if isinstance(model, ir.Model):
            model, is_own = files.to_proto(model), True
        model = _runnable(model, with_library, bool(kernels))
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        stored: str | bytes
        can_detach = is_own and installed.version() >= _FIRST_WITH_DATA_FOLDER
        if (
            can_detach
            and isinstance(model, onnx.ModelProto)
            and (at := files.detach_from_data(model))
        ):
            stored, entries[_DATA_FOLDER] = model.SerializeToString(), str(at)
        else:
            stored = stack.enter_context(files.loadable(model))
        self._recipe = stored, [*filter(None, [kernels]), *libraries], rewrites, entries
        try:
            self._opened()
        except (process.Refused, process.Crashed) as error:
            if kernels:
                library.cpu_instruction_set()  # This raises if the library is what does not load.
            for path in libraries:
                _refuse_broken(path)
            raise other_libraries.load_failure(error) from error

    def get_inputs(self) -> list[Argument]:
        return self._inputs

    def get_outputs(self) -> list[Argument]:
        return self._outputs

    def run(self, _names: object, feeds: Feeds) -> Any:
        there = self._opened()
        if not self._leeway:
            return there.call("run", self._key, feeds, False, None)
        # Odd requests share all but a few of their arrays, of which there may be hundreds.
        last, self._last = self._last, dict(feeds)
        is_update = last.keys() == feeds.keys()
        news = {name: fed for name, fed in feeds.items() if not is_update or fed is not last[name]}
        return there.call("run_changed", self._key, news, is_update, self._leeway)

    def run_with_ort_values(self, _names: object, values: dict[str, Any]) -> list[Any]:
        feeds = {name: worker.packed(value) for name, value in values.items()}
        items = self._opened().call("run", self._key, feeds, True, self._leeway)
        return [worker.unpacked(self._runtime, item) for item in items]

    def attempt(self, feeds: Feeds, leeway: int | None = 1) -> Outcome:
        """Run, and count it as a crash if memory or time grow out of all proportion.

        `leeway` multiplies what is allowed, and None allows anything.
        """
        self._leeway = leeway
        try:
            return running.run(self, feeds)
        except ModelError as error:
            if isinstance(error.__cause__, UnavailableError):
                raise error.__cause__ from None
            return error.with_traceback(None)
        finally:
            self._leeway = None

    def close(self) -> None:
        self._process.close([self._key])

    def _opened(self) -> process.Process:
        self._process = there = process.current()
        if self._key not in there.keys:
            sides = there.call("open", self._key, *self._recipe)
            self._inputs, self._outputs = ([Argument(*pair) for pair in side] for side in sides)
            there.keys.add(self._key)
            self._last = {}
            weakref.finalize(self, there.unwanted.append, self._key)
        return there


def is_crash(outcome: Outcome) -> bool:
    return isinstance(outcome, ModelError) and isinstance(outcome.__cause__, process.Crashed)


def _refuse_broken(path: str) -> None:
    try:
        process.current().call("try_library", path)
    except (process.Refused, process.Crashed) as error:
        raise other_libraries.does_not_load(path, error) from error


def _runnable(model: files.ModelSource, with_library: bool, has_kernels: bool) -> files.ModelSource:
    proto = files.as_proto(model)
    sessions.refuse_fatal_nodes(proto)
    if has_kernels or not sessions.holds_splitv(proto):
        return model
    if with_library:
        sessions.tell_once_of_fallback()
    is_stock = sessions.runs_on_stock(proto)
    return model if is_stock else files.to_proto(in_standard_ops(files.load(model)))
