// What the test programs need of a device: handles that free themselves, guards, capture, and a
// main function.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace splitv::cuda {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Bytes that start `shift` past an aligned address, and end where their allocation ends.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::size_t bytes, std::size_t shift);

  [[nodiscard]] std::byte* allocation() const { return static_cast<std::byte*>(memory_.get()); }
  [[nodiscard]] std::byte* data() const { return allocation() + shift_; }

 private:
  Owned<void*> memory_{nullptr, cudaFree};
  std::size_t shift_ = 0;
};

// Both wait for the copy.
void Upload(std::byte* to, const void* from, std::size_t bytes, cudaStream_t stream);
void Download(void* to, const std::byte* from, std::size_t bytes, cudaStream_t stream);

// Around an output, to catch a stray store.
constexpr std::size_t kGuardBytes = 32;

void Wipe(std::byte* first, std::size_t bytes, cudaStream_t stream);

// Throws unless the bytes are as `Wipe` left them.
void VerifyUntouched(const std::byte* first, std::size_t bytes, cudaStream_t stream);

// Throws unless `run` puts exactly `launches` nodes into the graph.
Owned<cudaGraphExec_t> Capture(const std::function<void()>& run, std::size_t launches,
                               cudaStream_t stream);

// Runs `body` with a stream, and returns the exit status: 1 if it throws or there is no device.
int Main(const std::function<void(cudaStream_t)>& body);

}  // namespace splitv::cuda
