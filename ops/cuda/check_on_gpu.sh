#!/usr/bin/env bash
# Builds and runs everything that needs a card, given only nvcc and CMake: the device tests, graph
# replay, compute-sanitizer and the benchmark. Usage: ops/cuda/check_on_gpu.sh [BUILD_FOLDER]
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${1:-$root/build/cuda}
programs=$build/cuda/tests
python=${PYTHON:-python3}
skipped=()

cmake -S "$root/ops" -B "$build" -DSPLITV_ONNX_CUDA=on -DSPLITV_CUDA_DEVICE_TESTS=ON
cmake --build "$build" --parallel "$(nproc)" --target device_tests benchmark

echo "== Device tests"
"$programs/device_tests" variants random graph large | tee "$build/device_tests.txt"
if grep -q SKIPPED "$build/device_tests.txt"; then
  skipped+=("the test of more than 2^32 elements: the card has too little free memory")
fi

nvcc=$(sed -n 's/^SPLITV_NVCC:[A-Z]*=//p' "$build/CMakeCache.txt")
if sanitizer=$(PATH=$PATH:$(dirname "$nvcc"):/usr/local/cuda/bin command -v compute-sanitizer); then
  for tool in memcheck racecheck initcheck synccheck; do
    echo "== compute-sanitizer --tool $tool"
    tests=(variants)
    if [[ $tool == memcheck ]]; then tests+=(random graph); fi
    "$sanitizer" --tool "$tool" --error-exitcode 1 "$programs/device_tests" "${tests[@]}"
  done
else
  skipped+=("compute-sanitizer: it is neither on PATH nor beside nvcc")
fi

echo "== Against cudaMemcpyAsync"
"$programs/benchmark" | tee "$build/benchmark.tsv"

if "$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
  echo "== Against PyTorch"
  (cd "$root" && "$python" -m benchmarks.cuda.against_torch) <"$build/benchmark.tsv" |
    tee "$build/against_torch.tsv"
else
  skipped+=("the comparison with PyTorch: $python has no torch that sees a card")
fi

for step in ${skipped[@]+"${skipped[@]}"}; do echo "SKIPPED $step"; done
echo "Everything that ran has passed."
