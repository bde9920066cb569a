"""`session`: an InferenceSession with the kernel library registered."""

import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import onnx

from splitv_onnx import files
from splitv_onnx.domain import split_v
from splitv_onnx.errors import ModelError, SplitVWarning, UnavailableError, UsageError
from splitv_onnx.files import protos, validation
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION
from splitv_onnx.limits import MAX_NESTED_CALLS
from splitv_onnx.repair import survey
from splitv_onnx.runtime import cuda, installed, library
from splitv_onnx.targets.emitting import in_standard_ops
from splitv_onnx.text import one_line

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
PROVIDERS = {"cpu": CPU, "cuda": CUDA}

Provider = str | tuple[str, dict[str, Any]]

_ON_A_CARD = (CUDA, "TensorrtExecutionProvider")
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_FIRST_WITH_DATA_FOLDER = (1, 22)

_registering = threading.Lock()
_registered: weakref.WeakSet[Any] = weakref.WeakSet()


def session(
    model: files.ModelSource,
    providers: Sequence[Provider] | None = None,
    *,
    sess_options: Any = None,
) -> Any:
    """Return an `onnxruntime.InferenceSession` whose SplitV nodes run on our kernels.

    The default provider is the CPU. One that cannot be used raises UnavailableError, where
    onnxruntime alone would fall back to the CPU. The library is registered on `sess_options`.
    """
    return open_session(model, providers, sess_options, with_library=True)


def open_session(
    model: files.ModelSource,
    providers: Sequence[Provider] | None,
    options: Any,
    *,
    with_library: bool,
    is_own: bool = False,
) -> Any:
    """`is_own` lets this change the model and the options, which spares copying external data."""
    runtime = installed.onnxruntime()
    providers = [providers] if isinstance(providers, str) else list(providers or [CPU])
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    proto = files.as_proto(model)
    _refuse_fatal_nodes(proto)
    validation.refuse_fan_out(proto, MAX_NESTED_CALLS)
    options = options or runtime.SessionOptions()
    if options.graph_optimization_level != runtime.GraphOptimizationLevel.ORT_DISABLE_ALL:
        _refuse_twins(proto)
    is_custom = holds_splitv(proto)
    _check_providers(names, needs_kernel=with_library and is_custom)
    if any(name in _ON_A_CARD for name in names):
        cuda.load_libraries()
    if with_library and library.find_library():
        _register(options)
    elif is_custom:
        if with_library:
            _tell_once_of_fallback()
        if not _runs_on_stock(proto):
            model = files.to_proto(in_standard_ops(files.load(model)))
    del proto
    with contextlib.ExitStack() as stack:
        stored = _with_data_in_place(model, options) if is_own else None
        stored = stored or stack.enter_context(files.loadable(model))
        try:
            # Without enable_fallback=0, a provider that fails to start is swapped for the CPU.
            opened = runtime.InferenceSession(stored, options, providers, enable_fallback=0)
        except Exception as error:  # onnxruntime's error classes share no base.
            if "Domain already set" in str(error):
                raise UsageError(
                    "a library is registered twice on sess_options; session registers ours itself"
                ) from error
            if CUDA in names and (failure := cuda.failure_to_start(error)):
                raise _not_started(CUDA, f"{failure}; ") from error
            raise ModelError(f"onnxruntime cannot load the model: {one_line(error)}") from error
        weakref.finalize(opened, stack.pop_all().close)  # It may have mapped a temporary file.
    opened.disable_fallback()
    for name in set(names) - set(opened.get_providers()):
        raise _not_started(name)
    return opened


def _not_started(provider: str, failure: str = "") -> UnavailableError:
    problem = "a library that it needs is missing or of another version; its log names it"
    if provider == CUDA:
        problem = cuda.start_problem()
    return UnavailableError(f"onnxruntime could not start {provider}: {failure}{problem}")


def holds_splitv(model: onnx.ModelProto) -> bool:
    return any(node.domain == DOMAIN for node in protos.nodes(model))


def _with_data_in_place(model: files.ModelSource, options: Any) -> str | bytes | None:
    if not isinstance(model, onnx.ModelProto) or installed.version() < _FIRST_WITH_DATA_FOLDER:
        return None
    if (folder := files.detach_from_data(model)) is None:
        return None
    options.add_session_config_entry(_DATA_FOLDER, str(folder))
    return model.SerializeToString()


def _register(options: Any) -> None:
    with _registering:
        if options in _registered:
            return
        try:
            options.register_custom_ops_library(library.get_library_path())
        except Exception as error:
            message = f"the kernel library does not load: {one_line(error)}"
            raise UnavailableError(message) from error
        _registered.add(options)


@functools.cache
def _tell_once_of_fallback() -> None:
    message = f"SplitV runs through its slower standard-op fallback: {library.MISSING}"
    warnings.warn(message, SplitVWarning, stacklevel=4)


def _refuse_fatal_nodes(model: onnx.ModelProto) -> None:
    for entry in model.opset_import:
        if entry.domain == DOMAIN and entry.version != DOMAIN_VERSION:
            raise ModelError(
                f"the model is of {DOMAIN} version {entry.version}, and this release knows "
                f"{DOMAIN_VERSION}; upgrade splitv-onnx"
            )
    for node in protos.nodes(model):
        if node.op_type == "Split" and "" in node.output:
            raise ModelError(
                f"Split '{node.name or max(node.output)}' has an output with no name, which "
                "crashes onnxruntime; repair the model with convert"
            )


def _refuse_twins(model: onnx.ModelProto) -> None:
    """Catch the one fault on which onnxruntime gives wrong data instead of an error."""
    sizeless_counts = {
        len(node.output)
        for node in protos.nodes(model)
        if node.op_type == "Split" and len(node.input) == 1
        if all(attribute.name == "axis" for attribute in node.attribute)
    }
    for split, scope in survey.analyse(files.load(model)) if len(sizeless_counts) > 1 else ():
        for fault in split.faults:
            if fault.code == survey.TWINS:
                raise ModelError(survey.explain(split, scope, fault))


def _runs_on_stock(model: onnx.ModelProto) -> bool:
    """Tell whether onnxruntime can inline the functions. Where it cannot, it may abort."""
    counts = {(f.name, f.overload): len(f.output) for f in model.functions if f.domain == DOMAIN}
    is_overloaded = any(overload for _, overload in counts)
    if is_overloaded and installed.version() < split_v.FIRST_RUNTIME_WITH_OVERLOADS:
        return False
    nodes = (node for node in protos.nodes(model) if node.domain == DOMAIN)
    return all(
        counts.get((n.op_type, n.overload)) == len(n.output) and all(n.output) for n in nodes
    )


def _check_providers(names: list[str], needs_kernel: bool) -> None:
    problems = list(filter(None, map(installed.provider_problem, names)))
    if CUDA in names and needs_kernel:
        lack = library.cuda_problem() if library.find_library() else library.MISSING
        problems += [lack] if lack else []
    if problems:
        raise UnavailableError("; and ".join(problems))
