// Inside the library errors are exceptions; at the C boundary they are statuses.
#pragma once

#include <exception>
#include <stdexcept>

#include "ort/abi.h"

namespace splitv::ort {

// Releases `status` and throws its message as std::runtime_error.
[[noreturn]] void Throw(const Api& api, OrtStatus* status);

inline void Check(const Api& api, OrtStatus* status) {
  if (status != nullptr) Throw(api, status);
}

// Runs `body`, and turns whatever it throws into a status.
template <class Body>
OrtStatus* Guard(const Api& api, const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return api.CreateStatus(ErrorCode::kInvalidArgument, error.what());
  } catch (const std::exception& error) {
    return api.CreateStatus(ErrorCode::kFail, error.what());
  } catch (...) {
    return api.CreateStatus(ErrorCode::kFail, "splitv-onnx met an unknown exception");
  }
}

}  // namespace splitv::ort
