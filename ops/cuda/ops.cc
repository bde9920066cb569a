#include "cuda/ops.h"

#include "gather/cuda/plan.h"
#include "gather/op.h"
#include "matmul/cuda/plan.h"
#include "matmul/op.h"
#include "split/cuda/run.h"
#include "split/op.h"

namespace splitv::cuda {
namespace {

using Type = ort::ElementType;

// No op here takes any type. It would also claim strings, which onnxruntime constructs in a
// tensor's memory, be it a device's. float4 stays with the CPU op too: a release that lacks one of
// these types refuses the whole library.
constexpr Type kSplitTypes[] = {
    Type::kBool,           Type::kInt4,       Type::kUint4,          Type::kInt8,
    Type::kUint8,          Type::kInt16,      Type::kUint16,         Type::kInt32,
    Type::kUint32,         Type::kInt64,      Type::kUint64,         Type::kFloat16,
    Type::kBfloat16,       Type::kFloat,      Type::kDouble,         Type::kFloat8E4M3Fn,
    Type::kFloat8E4M3Fnuz, Type::kFloat8E5M2, Type::kFloat8E5M2Fnuz,
};

cudaStream_t StreamOf(const ort::Call& call) { return static_cast<cudaStream_t>(call.Stream()); }

Copy MakeCopy() {
  return [](const ort::Call& call, const Split& split) { Run(split, StreamOf(call)); };
}

// The fused ops prepare nothing: their layouts travel with each launch.
template <typename Work, typename Layout, typename... Constants>
Work Prepare(const Layout& layout, Constants... /*constants*/) {
  return [&layout](const ort::Call& call, const auto& problem) {
    Run(layout, problem, StreamOf(call));
  };
}

ort::Description SplitGather(Type ids, Type table, Type offsets) {
  ort::Description op = gather::Describe(ort::kCudaProvider, Prepare);
  op.inputs = {{ids}, {table}, {offsets}};
  return op;
}

}  // namespace

std::vector<ort::Description> Ops() {
  std::vector<ort::Description> ops{matmul::Describe(ort::kCudaProvider, Prepare)};
  for (const Type type : kSplitTypes) {
    ops.push_back(DescribeSplitV({ort::kCudaProvider, false, MakeCopy}, type));
  }
  for (const Type ids : {Type::kInt32, Type::kInt64, Type::kFloat}) {
    for (const Type table : {Type::kFloat, Type::kFloat16, Type::kUint8, Type::kInt8}) {
      ops.push_back(SplitGather(ids, table, Type::kInt32));
      ops.push_back(SplitGather(ids, table, Type::kInt64));
    }
  }
  return ops;
}

}  // namespace splitv::cuda
