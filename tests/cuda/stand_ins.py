"""Make libraries on which the installed onnxruntime-gpu starts its CUDA provider with no card.

    python tests/cuda/stand_ins.py BUILD    # writes BUILD/stand-ins, for LD_LIBRARY_PATH

Memory, streams and graphs are those of native/emulated_runtime.cc. Any other function that the
provider imports does nothing and succeeds, so its own kernels compute nothing.
"""

import importlib.util
import mmap
import re
import subprocess
import sys
from pathlib import Path

DRIVER = "libcuda.so.1"
CUDNN = "libcudnn.so.9"


def imports_by_library(provider: Path) -> dict[str, list[str]]:
    command = ["readelf", "--wide", "--dynamic", "--dyn-syms", provider]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    needed = re.findall(r"NEEDED.*\[(lib(?:cu|nv)\S+)\]", listing)
    imports: dict[str, list[str]] = {library: [] for library in [DRIVER, *needed]}
    # NVIDIA gives each symbol its library's name as a version, except in the driver.
    for name, version in re.findall(r" UND ((?:__)?(?:cu|nv)\w+)(?:@(\S+))?", listing):
        imports[version or DRIVER].append(name)
    if (
        CUDNN not in imports
    ):  # Newer releases open it, and look its functions up, when they need it.
        with provider.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            names = set(re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", data))
        imports[CUDNN] = sorted(name.decode() for name in names)
    return imports


def link(path: Path, functions: list[str], archive: Path | None) -> None:
    stubs = "".join(f"__attribute__((weak)) long {name}() {{ return 0; }}\n" for name in functions)
    if path.name == CUDNN:  # The provider takes a null handle for a missing cuDNN.
        stubs = stubs.replace("cudnnCreate() {", "cudnnCreate(void** handle) { *handle = handle;")
    command = ["g++", "-shared", "-fPIC", "-o", path, f"-Wl,-soname,{path.name},--default-symver"]
    if archive:
        command += ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    subprocess.run([*command, "-x", "c", "-"], input=stubs, text=True, check=True)


def main(build: Path) -> None:
    package = importlib.util.find_spec("onnxruntime")
    provider = Path(package.origin).with_name("capi") / "libonnxruntime_providers_cuda.so"
    folder, runtime = build / "stand-ins", build / "cuda/tests/libprovider_runtime.a"
    folder.mkdir(exist_ok=True)
    for library, functions in imports_by_library(provider).items():
        link(folder / library, functions, runtime if library.startswith("libcudart") else None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
