// The splits that are not moves of whole bytes, and so go element by element on the host.
#pragma once

#include <cstddef>
#include <vector>

#include "ort/abi.h"
#include "split/layout.h"

namespace splitv {

struct Tensors {
  const OrtValue* input;
  std::vector<OrtValue*> outputs;  // null where the node leaves one unnamed
};

void SplitStrings(const ort::Api& api, const Tensors& tensors, const Layout& layout);

// For elements of under 8 bits, packed from the low end of each byte.
void SplitPacked(const ort::Api& api, const Tensors& tensors, const Layout& layout,
                 std::size_t bits);

}  // namespace splitv
