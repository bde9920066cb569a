"""`session`: an InferenceSession with the kernel library registered."""

import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import onnx

from splitv_onnx import files
from splitv_onnx.domain import split_v
from splitv_onnx.errors import ModelError, SplitVWarning, UnavailableError, UsageError
from splitv_onnx.files import protos, validation
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION
from splitv_onnx.limits import MAX_NESTED_CALLS
from splitv_onnx.repair import survey
from splitv_onnx.runtime import cuda, installed, library, other_libraries
from splitv_onnx.runtime.other_libraries import Libraries
from splitv_onnx.targets.emitting import in_standard_ops
from splitv_onnx.text import one_line

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
PROVIDERS = {"cpu": CPU, "cuda": CUDA}

Provider = str | tuple[str, dict[str, Any]]

_ON_A_CARD = (CUDA, "TensorrtExecutionProvider")

_registering = threading.Lock()
_registered: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


def session(
    model: files.ModelSource,
    providers: Sequence[Provider] | None = None,
    *,
    sess_options: Any = None,
    libraries: Libraries = (),
) -> Any:
    """Return an `onnxruntime.InferenceSession` whose SplitV nodes run on our kernels.

    The default provider is the CPU. One that cannot be used raises UnavailableError, where
    onnxruntime alone would fall back to the CPU. Our library, and the other custom-op
    `libraries` that are named, are registered on `sess_options`.
    """
    return open_session(model, providers, sess_options, with_library=True, libraries=libraries)


def open_session(
    model: files.ModelSource,
    providers: Sequence[Provider] | None,
    options: Any,
    *,
    with_library: bool,
    libraries: Libraries = (),
) -> Any:
    runtime = installed.onnxruntime()
    providers = [providers] if isinstance(providers, str) else list(providers or [CPU])
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    proto = files.as_proto(model)
    refuse_fatal_nodes(proto)
    validation.refuse_fan_out(proto, MAX_NESTED_CALLS)
    options = options or runtime.SessionOptions()
    if options.graph_optimization_level != runtime.GraphOptimizationLevel.ORT_DISABLE_ALL:
        _refuse_twins(proto)
    is_custom = holds_splitv(proto)
    _check_providers(names, needs_kernel=with_library and is_custom)
    if any(name in _ON_A_CARD for name in names):
        cuda.load_libraries()
    if with_library and library.find_library():
        _register(options, library.get_library_path(), _ours_does_not_load)
    elif is_custom:
        if with_library:
            tell_once_of_fallback()
        if not runs_on_stock(proto):
            model = files.to_proto(in_standard_ops(files.load(model)))
    del proto
    for path in other_libraries.paths_of(libraries):
        _register(options, path, other_libraries.does_not_load)
    with contextlib.ExitStack() as stack:
        stored = stack.enter_context(files.loadable(model))
        try:
            # Without enable_fallback=0, a provider that fails to start is swapped for the CPU.
            opened = runtime.InferenceSession(stored, options, providers, enable_fallback=0)
        except Exception as error:  # onnxruntime's error classes share no base.
            if "Domain already set" in str(error):
                raise UsageError(
                    "a library is registered twice on sess_options; session itself registers "
                    "ours, and those in `libraries`"
                ) from error
            if CUDA in names and (failure := cuda.failure_to_start(error)):
                raise _not_started(CUDA, f"{failure}; ") from error
            raise other_libraries.load_failure(error) from error
        weakref.finalize(opened, stack.pop_all().close)  # It may have mapped a temporary file.
    opened.disable_fallback()
    for name in set(names) - set(opened.get_providers()):
        raise _not_started(name)
    return opened


def card_problem(needs_kernel: bool = False) -> str | None:
    """Say why nothing can run on the CUDA provider, or none of our ops, if that is so."""
    header = '<ir_version: 8, opset_import: ["" : 18]>'
    model = onnx.parser.parse_model(header + "g (float[1] x) => (float[1] y) { y = Neg(x) }")
    try:
        _check_providers([CUDA], needs_kernel)
        if not cuda.has_driver():  # onnxruntime would print a page of its own about it.
            return cuda.start_problem()
        open_session(model, [CUDA], installed.quiet_options(threads=1), with_library=False)
    except (ModelError, UnavailableError) as error:
        return str(error)
    return None


def provider_named(name: str) -> str:
    if name not in PROVIDERS:
        raise UsageError(f"unknown provider {name!r}; choose from {', '.join(PROVIDERS)}")
    return PROVIDERS[name]


def _not_started(provider: str, failure: str = "") -> UnavailableError:
    problem = "a library that it needs is missing or of another version; its log names it"
    if provider == CUDA:
        problem = cuda.start_problem()
    return UnavailableError(f"onnxruntime could not start {provider}: {failure}{problem}")


def holds_splitv(model: onnx.ModelProto) -> bool:
    return any(node.domain == DOMAIN for node in protos.nodes(model))


def _register(options: Any, path: str, failure: Callable[[str, object], Exception]) -> None:
    with _registering:
        if path not in _registered.setdefault(options, set()):
            try:
                options.register_custom_ops_library(path)
            except Exception as error:
                raise failure(path, error) from error
            _registered[options].add(path)


def _ours_does_not_load(_path: str, error: object) -> UnavailableError:
    return UnavailableError(f"the kernel library does not load: {one_line(error)}")


@functools.cache
def tell_once_of_fallback() -> None:
    message = f"SplitV runs through its slower standard-op fallback: {library.MISSING}"
    warnings.warn(message, SplitVWarning, stacklevel=4)


def refuse_fatal_nodes(model: onnx.ModelProto) -> None:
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


def runs_on_stock(model: onnx.ModelProto) -> bool:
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
