// What the fused ops' tests on a device share: made-up values, and an output between guards.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "device.h"

namespace splitv::cuda {

// 31 bits that look random. Tensors are functions of their index, so the host keeps no table.
inline std::int64_t Mix(std::uint64_t index) {
  constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
  const std::uint64_t spread = (index + 1) * kOdd;
  return static_cast<std::int64_t>((spread ^ (spread >> 29U)) * kOdd >> 33U);
}

class FusedOutput {
 public:
  // `shift` moves it off an aligned address, in floats.
  FusedOutput(std::size_t rows, std::size_t width, std::size_t shift, cudaStream_t stream)
      : rows_(rows),
        width_(width),
        before_(kGuardBytes + (shift * sizeof(float))),
        stream_(stream),
        buffer_(bytes() + kGuardBytes, before_) {}

  [[nodiscard]] float* data() const { return reinterpret_cast<float*>(buffer_.data()); }

  void Clear() const { Wipe(buffer_.allocation(), before_ + bytes() + kGuardBytes, stream_); }

  // Throws unless every `step`th row, and the last, is as `expected`, and the guards are untouched.
  void Verify(const std::function<std::vector<double>(std::size_t)>& expected,
              std::size_t step) const {
    std::vector<float> got(rows_ * width_);
    Download(got.data(), buffer_.data(), bytes(), stream_);
    for (std::size_t row = (rows_ - 1) % step; row < rows_; row += step) {
      const std::vector<double> right = expected(row);
      for (std::size_t i = 0; i < width_; ++i) {
        const float value = got[(row * width_) + i];
        if (std::abs(value - right[i]) <= 1e-5 * std::max(1.0, std::abs(right[i]))) continue;
        throw std::runtime_error("output[" + std::to_string(row) + ", " + std::to_string(i) +
                                 "] is " + std::to_string(value) + ", not " +
                                 std::to_string(right[i]));
      }
    }

    VerifyUntouched(buffer_.allocation(), before_, stream_);
    VerifyUntouched(buffer_.data() + bytes(), kGuardBytes, stream_);
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return rows_ * width_ * sizeof(float); }

  std::size_t rows_;
  std::size_t width_;
  std::size_t before_;
  cudaStream_t stream_;
  Buffer buffer_;
};

}  // namespace splitv::cuda
