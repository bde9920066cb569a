"""How the build treats an nvcc that cannot do the job."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

OPS = Path(__file__).parents[2] / "ops"


@pytest.fixture(scope="module")
def configure(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toolkit")

    def run(mode, **environment):
        """Give CMake's status, its warnings and errors, and whether the library gets the op."""
        command = ["cmake", "-S", OPS, "-B", folder, "-USPLITV_*", f"-DSPLITV_ONNX_CUDA={mode}"]
        commands = folder / "compile_commands.json"
        commands.unlink(missing_ok=True)
        result = subprocess.run(
            [*command, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        with_cuda = commands.exists() and "SPLITV_WITH_CUDA" in commands.read_text()
        return result.returncode, " ".join(result.stderr.split()), with_cuda

    return run


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture(params=["absent", "too old", "host compiler", "architectures"])
def obstacle(request, tmp_path):
    old_nvcc = script(tmp_path / "old_nvcc", "echo 'Cuda compilation tools, release 11.8, V11.8'")
    # The toolkit's headers refuse a gcc from the future.
    new_gcc = script(tmp_path / "g++", f'exec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"')
    return {
        "absent": ({"CUDACXX": str(tmp_path / "nvcc")}, "does not run"),
        "too old": ({"CUDACXX": old_nvcc}, "is CUDA 11.8, and the kernels need 12.1 or later"),
        "host compiler": ({"CUDAHOSTCXX": new_gcc}, "unsupported GNU version"),
        "architectures": ({"CUDAARCHS": "35;61"}, "holds no architecture"),
    }[request.param]


def test_auto_warns_and_leaves_cuda_out(configure, obstacle):
    environment, cause = obstacle
    status, messages, with_cuda = configure("auto", **environment)
    assert (status, with_cuda) == (0, False)
    assert "Building without CUDA" in messages
    assert cause in messages


def test_on_fails(configure, obstacle):
    environment, cause = obstacle
    status, messages, _ = configure("on", **environment)
    assert status != 0
    assert cause in messages


@pytest.mark.parametrize(("mode", "with_cuda"), [("auto", True), ("off", False)])
def test_a_working_nvcc_is_used_unless_told_not_to(configure, mode, with_cuda):
    assert configure(mode) == (0, "", with_cuda)
