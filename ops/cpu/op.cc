#include "cpu/op.h"

#include <cstring>

#include "ort/op.h"

namespace splitv::cpu {
namespace {

ort::Copy MakeCopy() {
  return [](const ort::Api&, OrtKernelContext*, const Split& split) {
    for (std::size_t row = 0; row < split.rows; ++row) {
      for (const Piece& piece : split.pieces) {
        std::memcpy(piece.data + (row * piece.width),
                    split.input + (row * split.row_bytes) + piece.offset, piece.width);
      }
    }
  };
}

}  // namespace

const OrtCustomOp* CustomOp() {
  static const ort::Op op({"CPUExecutionProvider", true, MakeCopy});
  return op.handle();
}

}  // namespace splitv::cpu
