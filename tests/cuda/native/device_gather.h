// A SplitGather with its own device memory, which can say whether its output is right.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device.h"
#include "fused_output.h"
#include "gather/cuda/plan.h"

namespace splitv::cuda {

struct GatherCase {
  std::size_t rows = 1;
  Ints widths;
  gather::TableType table_type = gather::TableType::kFloat;
  gather::IdType id_type = gather::IdType::kInt64;
  gather::Bags bags = gather::Bags::kFixed;
  std::int64_t length = 1;  // of a bag; with offsets, on average. The kinds take turns.
  std::int64_t table_rows = 7;
  std::int64_t axis = 1;
  bool last_is_dense = false;
  bool faulty = false;           // Some ids and offsets are out of range. Not with a dense field.
  std::size_t output_shift = 0;  // off an aligned address, in floats
  std::int64_t unused_rows = 0;  // before those of the first table; allocated, but never touched
};

class DeviceGather {
 public:
  DeviceGather(const GatherCase& shape, cudaStream_t stream);

  [[nodiscard]] const gather::Layout& layout() const { return layout_; }
  [[nodiscard]] const gather::Problem& problem() const { return problem_; }

  // Gives it other ids and offsets, and wipes the output.
  void Refill();
  void Verify(std::size_t step = 1) const;

 private:
  void UploadTable();
  [[nodiscard]] std::vector<double> Bag(const gather::Field& field, std::size_t row) const;
  [[nodiscard]] double Pool(const gather::Field& field, const std::vector<double>& bag,
                            std::size_t column) const;

  GatherCase shape_;
  cudaStream_t stream_;
  gather::Layout layout_;
  FusedOutput output_;
  Buffer table_, device_ids_, device_offsets_;
  std::vector<double> ids_, offsets_;
  gather::Problem problem_{};
  std::uint64_t draws_ = 0;
};

}  // namespace splitv::cuda
