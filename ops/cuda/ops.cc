#include "cuda/ops.h"

#include "split/cuda/op.h"

namespace splitv::cuda {

std::vector<ort::Description> Ops() { return SplitV(); }

}  // namespace splitv::cuda
