"""What other optimizers, and our first release, make of a model. Each result is kept for reuse."""

import hashlib
import importlib
import importlib.util
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

from models.catalogue import CACHE
from models.fields import Feeds

KEPT = CACHE / "peers"
RELEASE, RELEASE_COMMIT = "0.1.0", "ad3cd32"
_LIBRARIES = {
    "onnxslim": lambda model: importlib.import_module("onnxslim").slim(model),
    "onnxsim": lambda model: importlib.import_module("onnxsim").simplify(model)[0],
    "onnxscript": lambda model: importlib.import_module("onnxscript.optimizer").optimize(model),
}
NAMES = (*_LIBRARIES, RELEASE)
_LARGEST_SINGLE_FILE = 2**26


def shape_options(feeds: Feeds) -> list[str]:
    return [f"--shape={name}={','.join(map(str, array.shape))}" for name, array in feeds.items()]


def result(peer: str, source: Path, feeds: Feeds) -> Path:
    """Give the peer's model. Only our release takes the shapes: the others would fix them."""
    options = shape_options(feeds) if peer == RELEASE else []
    digest = hashlib.sha256(source.read_bytes() + repr(options).encode()).hexdigest()[:12]
    folder = KEPT / f"{source.stem}-{peer}-{digest}"
    if peer == RELEASE:
        _keep(folder, lambda draft: _run_release(source, draft / "model.onnx", options))
    else:
        _keep(folder, lambda draft: _run_library(peer, source, draft / "model.onnx"))
    return folder / "model.onnx"


def _keep(folder: Path, fill: Callable[[Path], None]) -> None:
    if not folder.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=KEPT) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            fill(draft)
            draft.rename(folder)


def _run_library(peer: str, source: Path, output: Path) -> None:
    if not importlib.util.find_spec(peer):
        raise SystemExit(f"{peer} is not installed: install it, or leave it out with --contenders")
    model = _LIBRARIES[peer](onnx.load(source))
    onnx.save(model, output, save_as_external_data=model.ByteSize() > _LARGEST_SINGLE_FILE)


def _run_release(source: Path, output: Path, options: list[str]) -> None:
    _keep(checkout := KEPT / RELEASE, _check_out)
    words = ["optimize", str(source.resolve()), "-o", str(output), "--no-verify", *options]
    subprocess.run(
        [sys.executable, "-m", "splitv_onnx", *words],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdout=subprocess.DEVNULL,
        check=True,
    )


def _check_out(folder: Path) -> None:
    command = ["git", "archive", RELEASE_COMMIT, "splitv_onnx"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)
    if archive.returncode:
        raise SystemExit(f"{RELEASE} needs the git history, or leave it out with --contenders")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
