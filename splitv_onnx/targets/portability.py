"""What the target `portable` gives up or cannot reach, said to the user."""

import warnings
from collections import defaultdict
from collections.abc import Iterable

import onnx_ir as ir

from splitv_onnx.errors import ModelError, SplitVWarning
from splitv_onnx.graph.walking import all_nodes, node_label
from splitv_onnx.repair import listed, sequence_plans
from splitv_onnx.repair.survey import Found, describe
from splitv_onnx.splits.reading import resolved_sizes
from splitv_onnx.splits.record import Spelling, Split
from splitv_onnx.text import some_of


def limit_of(split: Split, spelling: Spelling) -> str | None:
    cure = "make the sizes constant, or the dimension static"
    clamps = "became Slices, so a dimension too short for the sizes is clamped, and is no error"
    if spelling is Spelling.SLICES and isinstance(split.sizes, tuple):
        return f"the -1 {clamps}"
    if spelling is Spelling.SLICES:
        return (
            f"the parts {clamps}. Their bounds need shape nodes, which some runtimes refuse; {cure}"
        )
    if spelling is Spelling.EXPANDED:
        return f"the sizes are worked out at run time, by nodes that some runtimes refuse; {cure}"
    if not isinstance(resolved_sizes(split), tuple):
        return f"the sizes are known only at run time, which some runtimes refuse; {cure}"
    return None


def warn_of_limits(limits: Iterable[tuple[str, str | None]]) -> None:
    """Take each split's name and limit, and warn once of each limit."""
    names = defaultdict(list)
    for name, limit in limits:
        names[limit].append(name)
    for limit in filter(None, names):
        warnings.warn(f"{some_of(names[limit])}: {limit}", SplitVWarning, stacklevel=2)


def check_sequences(model: ir.Model, found: Found) -> None:
    """Refuse a split that stays a sequence, and warn of the sequences that are no splits."""
    for split, scope in found:
        if split.spelling is Spelling.SEQUENCE:
            reason = sequence_plans.reason_to_stay(split)
            cure = (
                f"{reason}; return and read its pieces one by one in the source model, or use "
                "the target standard"
                if reason
                else "it can go only now that the model is optimized; optimize for the target "
                "standard, and convert that result"
            )
            raise ModelError(
                f"{describe(split, scope)} stays a sequence, which the target portable does not "
                f"allow: {cure}"
            )
    limit = "some runtimes refuse sequences, and this one comes from no split"
    warn_of_limits(
        (f"{node.op_type} '{node_label(node)}'", limit)
        for node in all_nodes(model)
        if listed.is_sequence_op(node)
    )
