"""The runtimes that .ci/runtimes installs, each in a folder of its name under SPLITV_ONNX_RUNTIMES."""

import json
import os
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

NAMES = ["opencv4", "opencv5", "openvino", "tract", "tract_fixed", "web"]
PATIENCE = 90
HERE = Path(__file__).parent


class Refused(Exception):
    """The runtime could not load or run the model."""


def folder_of(name):
    root, name = os.environ.get("SPLITV_ONNX_RUNTIMES"), name.removesuffix("_fixed")
    return Path(root, name).resolve() if root and Path(root, name).is_dir() else None


class Runtime:
    def __init__(self, name, scratch):
        self.name, self._scratch, self._process = name, scratch, None

    def run(self, model, all_feeds):
        """Load the model once, and give its outputs for each set of inputs."""
        path = self._scratch / f"{self.name}.onnx"
        onnx.save(model, path)
        inputs = [x.name for x in model.graph.input]
        job = {
            "model": str(path),
            "outputs": [y.name for y in model.graph.output],
            "runs": [{x: _pack(feeds[x]) for x in inputs if x in feeds} for feeds in all_feeds],
        }
        self._process = self._process or self._start()
        print(json.dumps(job), file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], PATIENCE)[0]:
            self._process.kill()
            self.close()
            raise TimeoutError(f"{self.name} gave no answer in {PATIENCE} s")
        line = self._process.stdout.readline()
        if not line:
            self.close()
            raise Refused(f"{self.name} crashed")
        answer = json.loads(line)
        if "error" in answer:
            raise Refused(f"{self.name}: {answer['error']}")
        return [list(map(_unpack, outputs)) for outputs in answer["runs"]]

    def close(self):
        if self._process:
            self._process.communicate()
        self._process = None

    def _start(self):
        folder = folder_of(self.name)
        command = [sys.executable, HERE / "worker.py", self.name.rstrip("45")]
        return subprocess.Popen(
            ["node", HERE / "worker.mjs", folder] if self.name == "web" else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ
            | {"PYTHONPATH": str(folder), "ORT_DISABLE_TELEMETRY": "1", "RUST_BACKTRACE": "0"},
        )


def _pack(array):
    return {"type": array.dtype.name, "dims": array.shape, "data": array.ravel().tolist()}


def _unpack(tensor):
    return np.array(tensor["data"], tensor["type"]).reshape(tensor["dims"])
