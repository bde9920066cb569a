"""What other optimizers make of a model. Each result is kept for reuse."""

import hashlib
import importlib
import importlib.util
import tempfile
from pathlib import Path

import onnx

from models.catalogue import CACHE

KEPT = CACHE / "peers"
_LIBRARIES = {
    "onnxslim": lambda model: importlib.import_module("onnxslim").slim(model),
    "onnxsim": lambda model: importlib.import_module("onnxsim").simplify(model)[0],
    "onnxscript": lambda model: importlib.import_module("onnxscript.optimizer").optimize(model),
}
NAMES = tuple(_LIBRARIES)
_LARGEST_SINGLE_FILE = 2**26


def result(peer: str, source: Path) -> Path:
    """Give the peer's model. It is not told the shapes, which it would make static."""
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    folder = KEPT / f"{source.stem}-{peer}-{digest}"
    if not folder.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=KEPT) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            _run(peer, source, draft / "model.onnx")
            draft.rename(folder)
    return folder / "model.onnx"


def _run(peer: str, source: Path, output: Path) -> None:
    if not importlib.util.find_spec(peer):
        raise SystemExit(f"{peer} is not installed: install it, or leave it out with --contenders")
    model = _LIBRARIES[peer](onnx.load(source))
    onnx.save(model, output, save_as_external_data=model.ByteSize() > _LARGEST_SINGLE_FILE)
