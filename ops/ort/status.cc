#include "ort/status.h"

#include <memory>

namespace splitv::ort {

void Throw(const Api& api, OrtStatus* status) {
  const std::unique_ptr<OrtStatus, decltype(api.ReleaseStatus)> owner(status, api.ReleaseStatus);
  throw std::runtime_error(api.GetErrorMessage(status));
}

}  // namespace splitv::ort
