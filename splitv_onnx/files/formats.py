"""The forms that a model file may have. As in onnx, its suffix says which."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.files import external, protos
from splitv_onnx.text import one_line

_BINARY_START = b"\x08"
"""The tag of `ir_version`. Release 0.1.0 wrote binary under any name, and that keeps opening."""
_ORT_MARK = slice(4, 8), b"ORTM"


def text_format(suffix: str) -> str | None:
    name = onnx.serialization.registry.get_format_from_file_extension(suffix)
    return None if name == "protobuf" else name


def stored_text_format(path: Path) -> str | None:
    if (name := text_format(path.suffix.lower())) is None:
        return None
    with path.open("rb") as file:
        return None if file.read(1) == _BINARY_START else name


def refuse_ort(path: Path, content: bytes = b"") -> None:
    if path.suffix.lower() == ".ort" or content[_ORT_MARK[0]] == _ORT_MARK[1]:
        raise UsageError(
            f"'{path}': onnxruntime's .ort format is neither read nor written. Work on the .onnx "
            "file, and make the .ort from the result with "
            "`python -m onnxruntime.tools.convert_onnx_models_to_ort`"
        )


def from_text(content: bytes, name: str, path: Path) -> onnx.ModelProto:
    try:
        return _parsed(content.decode("utf-8-sig"), name)
    except UnicodeDecodeError as error:
        raise ModelError(f"'{path}' is not UTF-8 text ({error}); save it as UTF-8") from None
    except Exception as error:  # Each of onnx's parsers raises classes of its own.
        cause = error.args[0] if error.args else error
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise ModelError(f"'{path}' is no ONNX model in {name} form: {one_line(cause)}") from error


def to_text(model: onnx.ModelProto, name: str, path: Path) -> bytes:
    """Refuse a model that would not come back from the text as it is."""
    try:
        text: bytes = onnx.serialization.registry.get(name).serialize_proto(model)
        pairs = zip(_meaning(model), _meaning(_parsed(text.decode(), name)), strict=True)
        lost = next((old[0] for old, new in pairs if old != new), None)
    except Exception:  # As above.
        lost = "all of it"
    if lost:
        raise ModelError(
            f"cannot write '{path}': onnx's {name} form does not hold {lost} exactly; "
            "name an .onnx file"
        )
    return text


def _parsed(text: str, name: str) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"):  # That onnxtxt is experimental.
        return onnx.load_model_from_string(text, name)


def _meaning(model: onnx.ModelProto) -> Iterator[tuple[object, ...]]:
    """Yield what decides the model's results, each part after its description."""
    yield "the opsets", [(entry.domain, entry.version) for entry in model.opset_import]
    yield "the metadata", [(entry.key, entry.value) for entry in model.metadata_props]
    for value in (*model.graph.input, *model.graph.output):
        yield f"'{value.name}'", onnx.printer.to_text(onnx.GraphProto(input=[value]))
    for node in protos.nodes(model):
        about = f"the {node.op_type} node that writes {list(node.output)[:1]}"
        yield about, node.domain, node.overload, list(node.input), list(node.output)
        for a in node.attribute:
            yield about, a.name, a.ref_attr_name, a.i, a.s, list(a.ints), list(a.strings)
            yield about, repr([a.f, *a.floats])
    for tensor in protos.tensors(model):
        yield f"the tensor '{tensor.name}'", tensor.data_type, list(tensor.dims), _content(tensor)


def _content(tensor: onnx.TensorProto) -> object:
    if external.is_external(tensor):
        return external.extent_of(tensor)
    return list(tensor.string_data) or ir.serde.TensorProtoTensor(tensor).tobytes()
