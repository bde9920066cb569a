"""The optimizer's rules, in the order in which they are tried. A module with a RULE is one."""

from splitv_onnx.passes.rules import bags, batch, pipelines
from splitv_onnx.passes.rules.bags import masks
from splitv_onnx.passes.rules.cleanup import (
    duplicates,
    fold,
    idle,
    reshapes,
    to_gemm,
    to_matmul,
    whole_slice,
)
from splitv_onnx.passes.rules.ranking import concats, dots, norms, one_position, repeats, slopes
from splitv_onnx.passes.rules.splits import (
    concat_split,
    constants,
    empty_pieces,
    hoist,
    nested,
    push_up,
    rest,
    shuffle,
    siblings,
    single_piece,
    slices,
    split_concat,
    unused_pieces,
)

RULES = (
    # First, since it reads the nodes before a Loop as their exporter wrote them.
    bags.RULE,
    idle.RULE,
    duplicates.RULE,
    fold.RULE,
    whole_slice.RULE,
    reshapes.RULE,
    to_matmul.RULE,
    # Before the rules that fuse or batch lanes, which would hide what repeats in them.
    dots.RULE,
    concats.RULE,
    repeats.RULE,
    one_position.RULE,
    masks.RULE,
    *pipelines.RULES,
    rest.RULE,
    slices.RULE,
    constants.RULE,
    empty_pieces.RULE,
    single_piece.RULE,
    siblings.RULE,
    nested.RULE,
    shuffle.RULE,
    concat_split.RULE,
    hoist.RULE,
    # Before `split-concat` and `unused-pieces`, which would leave a Slice where this leaves no copy.
    push_up.RULE,
    split_concat.RULE,
    batch.RULE,
    to_gemm.RULE,
    # After `batch`, since lanes might no longer be alike.
    norms.RULE,
    slopes.RULE,
    unused_pieces.RULE,
)
