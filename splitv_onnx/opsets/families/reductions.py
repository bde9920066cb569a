"""The Reduce ops, ArgMax and ArgMin, and DFT."""

from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.opsets.arguments import from_the_front, to_attributes
from splitv_onnx.opsets.site import Moves, Site

_AXES_AS_INPUT = [(op, 13 if op == "ReduceSum" else 18) for op in ops_with(Trait.REDUCES)]


def _axes_to_input(s: Site) -> None:
    if axes := s.pop("axes"):
        s.set_input(1, s.b.integers(axes, "axes"))


def _axes_to_attribute(s: Site) -> None:
    to_attributes("axes")(s)
    is_idle = s.pop("noop_with_empty_axes")
    if not s.get("axes"):
        s.pop("axes")
        if is_idle:
            # ReduceL1 and its kin still do all but the reducing.
            s.set_input(0, s.b.with_axes("Unsqueeze", s.data, [0]))
            s.set("axes", [0])
            s.set("keepdims", 0)


def _fourier_up(s: Site) -> None:
    s.set_input(2, s.b.integers(s.pop("axis", 1), "axis"))


def _fourier_down(s: Site) -> None:
    s.set("axis", -2 if s.input(2) is None else int(s.constant(2, "axis").item()))
    s.set_input(2, None)


UP: Moves = {**dict.fromkeys(_AXES_AS_INPUT, _axes_to_input), ("DFT", 20): _fourier_up}
DOWN: Moves = {
    **dict.fromkeys(_AXES_AS_INPUT, _axes_to_attribute),
    **{(op_type, 11): from_the_front("axes") for op_type, _ in _AXES_AS_INPUT},
    ("ArgMax", 11): from_the_front("axis"),
    ("ArgMin", 11): from_the_front("axis"),
    ("DFT", 20): _fourier_down,
}
