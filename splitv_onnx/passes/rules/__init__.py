"""The optimizer's rules, one a file, in the order in which they are tried."""

from splitv_onnx.passes.rules import (
    concat_split,
    constants,
    empty_pieces,
    group_matmuls,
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
from splitv_onnx.passes.rules.base import Rule

RULES = (
    Rule("rest", rest.apply),
    Rule("slices", slices.apply),
    Rule("constants", constants.apply),
    Rule("empty-pieces", empty_pieces.apply),
    Rule("single-piece", single_piece.apply),
    Rule("siblings", siblings.apply),
    Rule("nested", nested.apply),
    Rule("shuffle", shuffle.apply, can_lose=True, regroups=True),
    Rule("concat-split", concat_split.apply),
    Rule("hoist", hoist.apply, regroups=True),
    Rule("group-matmuls", group_matmuls.apply, can_lose=True, regroups=True),
    # Before the next two, which would leave a Slice where this leaves no copy at all.
    Rule("push-up", push_up.apply, can_lose=True, regroups=True),
    Rule("split-concat", split_concat.apply),
    Rule("unused-pieces", unused_pieces.apply),
)
