#include "gather/op.h"

#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "ort/tensor.h"
#include "simd/pages.h"

namespace splitv::gather {
namespace {

using ort::ElementType;

constexpr std::size_t kIds = 0;
constexpr std::size_t kTable = 1;
constexpr std::size_t kOffsets = 2;

Attributes ReadAttributes(const ort::Node& node) {
  return {node.Int("axis"),         node.Int("bags"),     node.Ints("kinds"),
          node.Ints("columns"),     node.Ints("lengths"), node.Ints("offset_columns"),
          node.Ints("starts"),      node.Ints("rows"),    node.Ints("widths"),
          node.Ints("zero_points"), node.Floats("scales")};
}

IdType IdTypeOf(ElementType element, const char* refusal) {
  if (element == ElementType::kInt32) return IdType::kInt32;
  if (element == ElementType::kInt64) return IdType::kInt64;
  if (element == ElementType::kFloat) return IdType::kFloat;
  throw std::invalid_argument(refusal);
}

TableType TableTypeOf(ElementType element) {
  if (element == ElementType::kFloat) return TableType::kFloat;
  if (element == ElementType::kFloat16) return TableType::kFloat16;
  if (element == ElementType::kUint8) return TableType::kUint8;
  if (element == ElementType::kInt8) return TableType::kInt8;
  throw std::invalid_argument("table must be float32, float16, uint8 or int8");
}

class GatherKernel final : public ort::Kernel {
 public:
  GatherKernel(const ort::Node& node, Prepare prepare, bool on_host)
      : layout_(MakeLayout(ReadAttributes(node))) {
    if (const OrtValue* table = node.ConstantInput(kTable)) {
      constant_type_ = CheckedType(node.api, table);
      const std::size_t bytes = layout_.table_size * ElementBytes(*constant_type_);
      if (on_host) simd::PreferHugePages(DataOf(node.api, table), bytes);
    }
    look_up_ = prepare(layout_);
  }

  void Compute(const ort::Call& call) const override {
    const ort::Api& api = call.api;
    Problem problem{};
    const OrtValue* table = call.Input(kTable);
    problem.table_type = constant_type_ ? *constant_type_ : CheckedType(api, table);
    problem.table = DataOf(api, table);

    const OrtValue* ids = call.Input(kIds);
    const ort::TensorType type = TypeOf(api, ids);
    problem.ids =
        ViewIds(layout_, DataOf(api, ids),
                IdTypeOf(type.element, "ids must be int32, int64 or float32"), type.shape);
    if (layout_.bags != Bags::kFixed) problem.offsets = ReadOffsets(call);

    problem.rows = OutputRows(layout_, problem.ids, problem.offsets);
    const std::array shape{static_cast<std::int64_t>(problem.rows),
                           static_cast<std::int64_t>(layout_.width)};
    OrtValue* output = call.Output(0, shape.data(), shape.size());
    if (problem.rows == 0 || output == nullptr) return;
    problem.output = reinterpret_cast<float*>(DataOf(api, output));
    look_up_(call, problem);
  }

 private:
  TableType CheckedType(const ort::Api& api, const OrtValue* table) const {
    const ort::TensorType tensor = TypeOf(api, table);
    const TableType type = TableTypeOf(tensor.element);
    CheckTable(layout_, type, tensor.shape);
    return type;
  }

  [[nodiscard]] Matrix ReadOffsets(const ort::Call& call) const {
    const OrtValue* offsets = call.Input(kOffsets);
    const ort::TensorType type = TypeOf(call.api, offsets);
    return ViewOffsets(layout_, DataOf(call.api, offsets),
                       IdTypeOf(type.element, "offsets must be int32 or int64"), type.shape);
  }

  Layout layout_;
  std::optional<TableType> constant_type_;  // of a table that was checked once, at load
  LookUp look_up_;
};

ort::Dimension InferRows(const ort::Inference& inference) {
  const auto bags = static_cast<Bags>(inference.Int("bags"));
  const ort::InferredType input = inference.Input(bags == Bags::kFixed ? kIds : kOffsets);
  if (input.shape.size() != 2) return ort::FreshDimension();
  const ort::Dimension& rows = input.shape[inference.Int("axis") == 1 ? 0 : 1];
  if (bags != Bags::kOffsetsAndEnd) return rows;
  return rows.size > 0 ? ort::Dimension{rows.size - 1, ""} : ort::FreshDimension();
}

void InferShapes(const ort::Inference& inference) {
  const ort::Dimension width{TotalWidth(inference.Ints("widths")), ""};
  inference.SetOutput(0, {ElementType::kFloat, {InferRows(inference), width}});
}

}  // namespace

ort::Description Describe(const char* provider, Prepare prepare) {
  const bool on_host = std::string_view(provider) == ort::kCpuProvider;
  return {"SplitGather",
          provider,
          {{}, {}, {}},
          {{ElementType::kFloat}},
          InferShapes,
          [=](const ort::Node& node) {
            return std::make_unique<GatherKernel>(node, prepare, on_host);
          }};
}

}  // namespace splitv::gather
