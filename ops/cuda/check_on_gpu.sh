#!/usr/bin/env bash
# Builds and runs everything that needs a card, given only nvcc and CMake: the device tests, graph
# replay, compute-sanitizer and the benchmarks, and with onnxruntime-gpu the ops and whole models.
# It ends with BUILD_FOLDER/results.txt. Usage: ops/cuda/check_on_gpu.sh [BUILD_FOLDER]
#
# The steps that tell most come first. Each has its own process, log and time limit, so a fault or a
# hang in one costs no other. SPLITV_STEP_SECONDS (120) limits a step, and SPLITV_TOTAL_SECONDS
# (540) the whole run. The status is 1 if any step failed.
set -uo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${1:-$root/build/cuda}
step_seconds=${SPLITV_STEP_SECONDS:-120}
total_seconds=${SPLITV_TOTAL_SECONDS:-540}
python=${PYTHON:-python3}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(env -u OMP_NUM_THREADS nproc)}
ops=(split gather matmul)

number='^[1-9][0-9]*$'
if [[ $build == -* || $# -gt 1 || ! $step_seconds =~ $number || ! $total_seconds =~ $number ]]; then
  echo "usage: [SPLITV_STEP_SECONDS=120] [SPLITV_TOTAL_SECONDS=540] $0 [BUILD_FOLDER]" >&2
  exit 2
fi
if ! command -v cmake >/dev/null; then
  echo "error: cmake is not on PATH: install CMake 3.19 or later, as by 'pip install cmake'" >&2
  exit 1
fi
mkdir -p "$build/logs" && build=$(cd "$build" && pwd) && cd "$root" || exit 1
programs=$build/cuda/tests
logs=$build/logs
summary=$logs/summary.txt
results=$build/results.txt
rm -f "$logs"/*.{out,err} "$results"
: >"$summary"

# timeout ends a step's children too, by a process group that the terminal's signals do not reach.
trap 'kill $! 2>/dev/null; exit 130' INT TERM

record() { echo "$*" | tee -a "$summary"; }

# Sections of tab-separated values, which benchmarks/cuda/tables.py reads.
write_results() {
  local log
  echo "[machine]"
  sed -n 's/^Device: //p' "$logs/device.err" 2>/dev/null
  cat "$logs"/{driver,runtime}.out 2>/dev/null
  echo "[steps]"
  cat "$summary"
  for log in "$logs"/{benchmark,against}-*.out; do
    if [[ -s $log ]]; then echo "[$(basename "$log" .out)]" && cat "$log"; fi
  done
}

finish() {
  write_results >"$results"
  timeout 10 "$python" -m benchmarks.cuda.tables "$results" 2>/dev/null || cat "$results"
  echo "== Summary; the results are in $results, and the logs in $logs"
  cat "$summary"
  if grep -q '^FAILED' "$summary"; then exit 1; fi
  echo "Everything that ran has passed."
  exit 0
}

# step NAME COMMAND...: succeeds only if the command ran and passed.
step() {
  local name=$1 log=$logs/$1 start=$SECONDS left=$((total_seconds - SECONDS)) status limit
  shift
  if ((left <= 0)); then
    record "SKIPPED $name: SPLITV_TOTAL_SECONDS is used up"
    return 1
  fi
  limit=$((left < step_seconds ? left : step_seconds))
  timeout --kill-after 5 "$limit" "$@" <&0 >"$log.out" 2>"$log.err" &
  wait $! 2>/dev/null
  status=$?
  local stopped=$((status == 124 || (status == 137 && SECONDS - start >= limit)))
  if ((status == 0)) && grep -q ': SKIPPED, ' "$log.out"; then
    record "SKIPPED $name: $(sed 's/.*: SKIPPED, //' "$log.out")"
  elif ((status == 0)); then
    record "passed  $name, in $((SECONDS - start)) s"
    return 0
  elif ((stopped && limit < step_seconds)); then
    record "SKIPPED $name: SPLITV_TOTAL_SECONDS ran out after $limit s of it"
  elif grep -qi 'device not supported' "$log.out" "$log.err"; then
    record "SKIPPED $name: compute-sanitizer does not support this device or its sandbox"
  else
    tail -n 20 "$log.out" "$log.err"
    if ((stopped)); then status="it did not end in $limit s"; else status="status $status"; fi
    record "FAILED  $name: $status"
  fi
  return 1
}

# probe NAME CODE: tells whether Python runs the code, in the time that is left. If not, sets $why.
probe() {
  local left=$((total_seconds - SECONDS))
  why="SPLITV_TOTAL_SECONDS is used up"
  ((left > 0)) || return 1
  timeout --kill-after 5 $((left < 60 ? left : 60)) "$python" -c "$2" >"$logs/$1.out" 2>"$logs/$1.err" &
  wait $! 2>/dev/null && return 0
  why=$(tail -n 1 "$logs/$1.err")
  why="$python says ${why:-nothing in time}"
  return 1
}

# For this machine's cards alone, unless nvidia-smi or nvcc does not know them.
configure() {
  local command=(cmake -S ops -B "$build" -DSPLITV_ONNX_CUDA=on -DSPLITV_CUDA_DEVICE_TESTS=ON)
  local cards
  cards=$(timeout 20 nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' | paste -sd ';')
  if [[ -z ${CUDAARCHS:-} && -n $cards ]] &&
    timeout "$step_seconds" "${command[@]}" "-DCMAKE_CUDA_ARCHITECTURES=$cards" >"$logs/configure.out" 2>&1; then
    record "passed  configure, for $cards"
  else
    step configure "${command[@]}" "-DCMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-}"
  fi
}

timeout 20 nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null |
  sed -n '1s/^/driver /p' >"$logs/driver.out"
if ! configure || ! step_seconds=$total_seconds step build \
  cmake --build "$build" --parallel "$jobs" --target device_tests benchmark ||
  ! step device "$programs/device_tests" device; then
  record "FAILED  no kernel has run"
  finish
fi

for test in variants graph random; do
  for op in "${ops[@]}"; do step "$op-$test" "$programs/device_tests" "$op-$test"; done
done

nvcc=$(sed -n 's/^SPLITV_NVCC:[A-Z]*=//p' "$build/CMakeCache.txt")
sanitizer=$(PATH=$PATH:$(dirname "$nvcc"):/usr/local/cuda/bin command -v compute-sanitizer)

# sanitize TOOL TESTS...
sanitize() {
  if [[ -z $sanitizer ]]; then
    record "SKIPPED $1-$2: compute-sanitizer is neither on PATH nor beside nvcc"
  else
    step "$1-$2" "$sanitizer" --tool "$1" --error-exitcode 1 "$programs/device_tests" "${@:2}"
  fi
}

# This checkout's package and library, so nothing of ours has to be installed.
check_through_python() {
  local models model
  export SPLITV_ONNX_LIBRARY=$build/libsplitv_ops.so
  if ! probe runtime 'import splitv_onnx, onnxruntime as ort
assert "CUDAExecutionProvider" in ort.get_available_providers(), "no onnxruntime-gpu"
print("onnxruntime-gpu", ort.__version__)' ||
    ! probe models 'from benchmarks.cuda.subjects import MODELS; print(*MODELS)'; then
    record "SKIPPED the Python path: $why"
    return
  fi
  step library cmake --build "$build" --parallel "$jobs" --target splitv_ops || return
  step against-builtin "$python" -m benchmarks.cuda.against_builtin
  read -ra models <"$logs/models.out"
  for model in "${models[@]}"; do
    step "against-source-$model" "$python" -m benchmarks.cuda.against_source "$model"
  done
  if probe has-pytest 'import pytest'; then
    step pytest "$python" -m pytest -q -p no:cacheprovider -m cuda tests/cuda
  else
    record "SKIPPED pytest: $why"
  fi
}

for op in "${ops[@]}"; do sanitize memcheck "$op-variants" "$op-graph"; done
for kind in fused split; do step "benchmark-$kind" "$programs/benchmark" "$kind"; done
for op in "${ops[@]}"; do step "$op-large" "$programs/device_tests" "$op-large"; done
check_through_python

if ! grep -q '^passed  benchmark-split' "$summary"; then
  record "SKIPPED against-torch: it needs benchmark-split"
elif probe torch 'import torch; assert torch.cuda.is_available(), "torch sees no card"'; then
  step against-torch "$python" -m benchmarks.cuda.against_torch <"$logs/benchmark-split.out"
else
  record "SKIPPED against-torch: $why"
fi

for op in "${ops[@]}"; do sanitize initcheck "$op-variants"; done
# Only SplitV has shared memory and a barrier.
for tool in racecheck synccheck; do sanitize "$tool" split-variants; done
for op in "${ops[@]}"; do sanitize memcheck "$op-random"; done
finish
