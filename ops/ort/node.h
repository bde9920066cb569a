// What a kernel can know of its node when a session is made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ort/abi.h"

namespace splitv::ort {

struct Node {
  const Api& api;
  const OrtKernelInfo* info;

  [[nodiscard]] std::string Name() const;
  [[nodiscard]] std::size_t OutputCount() const;

  // Each throws std::invalid_argument if the attribute is absent, or of another type.
  [[nodiscard]] std::int64_t Int(const char* name) const;
  [[nodiscard]] float Float(const char* name) const;
  [[nodiscard]] std::vector<std::int64_t> Ints(const char* name) const;
  [[nodiscard]] std::vector<float> Floats(const char* name) const;

  // The input, if it is the same in every run; otherwise null. Keep no pointer into it.
  [[nodiscard]] const OrtValue* ConstantInput(std::size_t index) const;
};

}  // namespace splitv::ort
