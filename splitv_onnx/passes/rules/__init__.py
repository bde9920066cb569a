"""The optimizer's rules, in the order in which they are tried. A module with a RULE is one."""

from splitv_onnx.passes.rules import (
    bags,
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

RULES = (
    # First, since it reads the nodes before a Loop as their exporter wrote them.
    bags.RULE,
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
    group_matmuls.RULE,
    # Before the next two, which would leave a Slice where this leaves no copy at all.
    push_up.RULE,
    split_concat.RULE,
    unused_pieces.RULE,
)
