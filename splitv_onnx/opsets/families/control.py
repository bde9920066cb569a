"""If, Loop and Scan. Their bodies' nodes move on their own."""

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import can_succeed
from splitv_onnx.graph.walking import subgraphs
from splitv_onnx.opsets.site import CannotMove, Moves, Site


def _branches_of_one_shape(s: Site) -> None:
    pairs = zip(*(body.outputs for _, body in subgraphs(s.node)), strict=False)
    if not all(facts.same_shape(*pair) for pair in pairs):
        raise CannotMove("there its branches must give one shape, and these may not")


def _scan_with_batch(_: Site) -> None:
    raise CannotMove("Scan has a batch axis at opset 8 and none later")


def _scan_from_the_front(s: Site) -> None:
    if min([0, *s.get("scan_input_axes", ()), *s.get("scan_output_axes", ())]) < 0:
        raise CannotMove("there its axes cannot be negative")


def _identity_of_tensors(s: Site) -> None:
    """Identity takes sequences from opset 14, and optionals from 16. It can be done without."""
    output = s.node.outputs[0]
    if facts.dtype_of(s.data) is None and can_succeed(output, s.data):
        s.editor.forward({output: s.data}, s.node)
        s.editor.prune([s.node])


def _branches_of_tensors(s: Site) -> None:
    if any(facts.members_of(value) for _, body in subgraphs(s.node) for value in body.outputs):
        raise CannotMove("there it gives no sequence")


UP: Moves = {("Scan", 9): _scan_with_batch}
DOWN: Moves = {
    ("Identity", 14): _identity_of_tensors,
    ("Identity", 16): _identity_of_tensors,
    ("If", 13): _branches_of_tensors,
    ("If", 11): _branches_of_one_shape,
    ("Scan", 9): _scan_with_batch,
    ("Scan", 11): _scan_from_the_front,
}
