#include "split/elements.h"

#include <climits>

#include "ort/status.h"
#include "ort/tensor.h"

namespace splitv {
namespace {

// Calls `move(output, to, from, count)` for each row of each piece, in the input's order.
template <class Move>
void ForEachRun(const Tensors& tensors, const Layout& layout, const Move& move) {
  std::size_t from = 0;
  for (std::size_t row = 0; row < layout.rows; ++row) {
    for (std::size_t i = 0; i < layout.sizes.size(); ++i) {
      const std::size_t count = static_cast<std::size_t>(layout.sizes[i]) * layout.inner;
      if (count != 0 && tensors.outputs[i] != nullptr) {
        move(tensors.outputs[i], row * count, from, count);
      }
      from += count;
    }
  }
}

}  // namespace

void SplitStrings(const ort::Api& api, const Tensors& tensors, const Layout& layout) {
  ForEachRun(tensors, layout,
             [&](OrtValue* output, std::size_t to, std::size_t from, std::size_t count) {
               for (std::size_t i = 0; i < count; ++i) {
                 // By length, since a string may hold NUL.
                 std::size_t length = 0;
                 char* text = nullptr;
                 Check(api, api.GetStringTensorElementLength(tensors.input, from + i, &length));
                 Check(api, api.GetResizedStringTensorElementBuffer(output, to + i, length, &text));
                 Check(api, api.GetStringTensorElement(tensors.input, length, from + i, text));
               }
             });
}

void SplitPacked(const ort::Api& api, const Tensors& tensors, const Layout& layout,
                 std::size_t bits) {
  const std::byte* source = DataOf(api, tensors.input);
  const auto mask = static_cast<std::byte>((1U << bits) - 1);
  ForEachRun(
      tensors, layout, [&](OrtValue* output, std::size_t to, std::size_t from, std::size_t count) {
        std::byte* target = DataOf(api, output);
        for (std::size_t i = 0; i < count; ++i) {
          const std::size_t read = (from + i) * bits;
          const std::size_t write = (to + i) * bits;
          const std::byte element = (source[read / CHAR_BIT] >> (read % CHAR_BIT)) & mask;
          std::byte& packed = target[write / CHAR_BIT];
          // A byte's first element clears the rest, so the padding after the last one is zero.
          packed = write % CHAR_BIT == 0 ? element : packed | (element << (write % CHAR_BIT));
        }
      });
}

}  // namespace splitv
