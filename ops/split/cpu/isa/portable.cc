#include "split/cpu/isa.h"
#include "split/cpu/kernels/runs.h"

namespace splitv::cpu {
namespace {

// A copy of a fixed size compiles to the widest moves that every processor of the target has.
struct Portable {
  static constexpr std::size_t kBytes = 16;
  using Vector = std::array<std::byte, kBytes>;

  static Vector Load(const void* from) {
    Vector value;
    std::memcpy(value.data(), from, kBytes);
    return value;
  }
  static void Store(void* to, const Vector& value) { std::memcpy(to, value.data(), kBytes); }
};

}  // namespace

void CopyWithMemcpy(const Runs& runs) {
  for (std::size_t row = 0; row < runs.rows; ++row) {
    std::memcpy(runs.to + (row * runs.to_stride), runs.from + (row * runs.from_stride), runs.width);
  }
}

const Kernels kPortableKernels{0,
                               ChooseMove<Portable>,
                               nullptr,
                               nullptr,
                               CopyThroughCache<Portable>,
                               DealRows<Portable>,
                               nullptr,
                               nullptr};

}  // namespace splitv::cpu
