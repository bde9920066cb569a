#include "ort/call.h"

#include <stdexcept>
#include <string>

#include "ort/status.h"

namespace splitv::ort {

const OrtValue* Call::Input(std::size_t index) const {
  const OrtValue* value = nullptr;
  Check(api, api.KernelContext_GetInput(context, index, &value));
  if (value == nullptr) throw std::invalid_argument("it needs input " + std::to_string(index));
  return value;
}

OrtValue* Call::Output(std::size_t index, const std::int64_t* shape, std::size_t rank) const {
  OrtValue* value = nullptr;
  Check(api, api.KernelContext_GetOutput(context, index, shape, rank, &value));
  return value;
}

simd::ParallelFor Call::Threads() const {
  return [this](void (*run)(void*, std::size_t), std::size_t tasks, void* state) {
    constexpr std::size_t kUnbatched = 0;  // each thread takes the next task when it is free
    Check(api, api.KernelContext_ParallelFor(context, run, tasks, kUnbatched, state));
  };
}

void* Call::Stream() const {
  void* stream = nullptr;
  Check(api, api.KernelContext_GetGPUComputeStream(context, &stream));
  return stream;
}

}  // namespace splitv::ort
