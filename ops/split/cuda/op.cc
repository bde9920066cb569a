#include "split/cuda/op.h"

#include "split/cuda/run.h"
#include "split/op.h"

namespace splitv::cuda {
namespace {

using Type = ort::ElementType;

// An op of any type would also claim strings, which onnxruntime constructs in the output's memory,
// be it a device's. float4 stays with the CPU op too: a release that lacks one of these types
// refuses the whole library.
constexpr Type kTypes[] = {
    Type::kBool,           Type::kInt4,       Type::kUint4,          Type::kInt8,
    Type::kUint8,          Type::kInt16,      Type::kUint16,         Type::kInt32,
    Type::kUint32,         Type::kInt64,      Type::kUint64,         Type::kFloat16,
    Type::kBfloat16,       Type::kFloat,      Type::kDouble,         Type::kFloat8E4M3Fn,
    Type::kFloat8E4M3Fnuz, Type::kFloat8E5M2, Type::kFloat8E5M2Fnuz,
};

Copy MakeCopy() {
  return [](const ort::Call& call, const Split& split) {
    Run(split, static_cast<cudaStream_t>(call.Stream()));
  };
}

}  // namespace

std::vector<ort::Description> SplitV() {
  std::vector<ort::Description> ops;
  for (const Type type : kTypes) {
    ops.push_back(DescribeSplitV({ort::kCudaProvider, false, MakeCopy}, type));
  }
  return ops;
}

}  // namespace splitv::cuda
