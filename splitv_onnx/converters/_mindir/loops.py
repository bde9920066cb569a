"""Write a graph that calls itself last, which is how MindIR says `while`, as an ONNX `Loop`.

The graph, the loop's header, is followed in two ways. A *step* follows it as far as it takes to
learn whether it comes round again, and with what arguments. The Loop repeats the step, and so gives
the arguments of the last pass. The *finish* then follows that pass with the ways back cut off.
So `break`, `continue`, `return` and nested loops need no code of their own.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import onnx

from splitv_onnx.converters._mindir import branches
from splitv_onnx.converters._mindir.branches import Iteration
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.tensors import BOOL, INT64, LOST, Tensor, UnsupportedError

_UNROLLED = 32  # A loop whose count is known at export, and under this, leaves no Loop.
_ALIASED = "a loop that writes in place to a tensor with two names: write `x = x + y` for `x += y`"

Arguments: TypeAlias = tuple[Any, ...]


class Pass:
    """One step through a loop. It watches what becomes of the variables, by their positions."""

    def __init__(self, arguments: Arguments) -> None:
        self._given = list(_leaves(arguments))
        self._before = [_copy(leaf) for leaf in self._given]
        self.leaving = Iteration((False, _rebuilt(arguments, self._before)))
        self.overwritten: set[int] = set()
        self.rebound: set[int] = set()
        self.shared: set[int] = set()

    def again(self, arguments: Arguments) -> Iteration:
        if _outline(arguments) != _outline(self.leaving[1]):
            return Iteration((True, arguments))
        handed = list(_leaves(arguments))
        for k, (given, before) in enumerate(zip(self._given, self._before, strict=True)):
            if not branches.is_same(given, before):
                self.overwritten.add(k)
            if handed[k] is not given:
                self.rebound.add(k)
                others = (*handed[:k], *handed[k + 1 :], *self._given)
                if isinstance(given, Tensor) and any(handed[k] is other for other in others):
                    self.shared.update(j for j, x in enumerate(handed) if x is handed[k])
                    self.shared.update(j for j, x in enumerate(self._given) if x is handed[k])
        return Iteration((True, arguments))


@dataclasses.dataclass(frozen=True)
class Frame:
    """A loop that is being followed: in a step, or in its finish if `step` is None."""

    header: str
    step: Pass | None


Follow: TypeAlias = Callable[[Arguments, Pass | None], Any]


def run(builder: Builder, arguments: Arguments, follow: Follow) -> Any:
    """`follow` walks the header, as a step or as the finish."""
    last = _unroll(builder, arguments, follow)
    return follow(_write_loop(builder, arguments, follow) if last is None else last, None)


def _unroll(builder: Builder, arguments: Arguments, follow: Follow) -> Arguments | None:
    with builder.apart() as passes:
        for _ in range(_UNROLLED):
            with builder.apart() as block:
                again, following = follow(arguments, Pass(arguments))
            if again is not True:
                break
            builder.adopt(block)
            arguments = following
    if again is not False:
        return None
    builder.adopt(passes)
    return arguments


def _write_loop(builder: Builder, arguments: Arguments, follow: Follow) -> Arguments:
    """Take every variable for a constant, and step until none turns out more changeable."""
    first = list(_leaves(arguments))
    carried: dict[int, Tensor] = {}
    while True:
        with builder.apart() as body:
            inputs = {k: _fresh(builder, like) for k, like in sorted(carried.items())}
            given = _rebuilt(arguments, [_copy(inputs.get(k, x)) for k, x in enumerate(first)])
            step = Pass(given)
            again, following = follow(given, step)
            if _outline(following) != _outline(arguments):
                raise UnsupportedError("a loop that changes the length of a list")
            handed = [_copy(leaf) for leaf in _leaves(following)]
        changes = [
            _loosen(builder, carried, k, *pair)
            for k, pair in enumerate(zip(first, handed, strict=True))
        ]
        if not any(changes):
            break
    if again is False:
        return arguments
    if again is True or not carried:
        raise UnsupportedError("a loop that never ends")
    values = [again, *(branches.as_tensor(builder, handed[k], x) for k, x in inputs.items())]
    outputs = [branches.copy_into(builder, body, value).info() for value in values]
    counters = [_fresh(builder, Tensor("", dtype, ())) for dtype in (INT64, BOOL)]
    graph = onnx.helper.make_graph(
        body.nodes, "body", [x.info() for x in (*counters, *inputs.values())], outputs
    )
    starts = [branches.as_tensor(builder, first[k], x) for k, x in inputs.items()]
    node = builder.add_node("Loop", [None, builder.constant(True), *starts], 0, body=graph)
    # New names for the lengths too: those in the body are of one pass.
    results = {k: _fresh(builder, x, starts[n].shape) for n, (k, x) in enumerate(inputs.items())}
    builder.add_results(node, list(results.values()))
    return _rebuilt(arguments, list(_written_back(builder, first, results, step)))


def _loosen(builder: Builder, carried: dict[int, Tensor], k: int, first: Any, then: Any) -> bool:
    """Widen what is assumed of variable `k` to cover `then`, and tell whether that was needed."""
    if k not in carried and branches.is_same(first, then):
        return False
    old = carried.get(k) or branches.as_tensor(builder, first, then)
    new = branches.as_tensor(builder, then, old)
    if (old.dtype, old.rank) != (new.dtype, new.rank):
        raise UnsupportedError("a loop that changes the type or the rank of a variable")
    start = first.shape if isinstance(first, Tensor) else ()
    shape = tuple(
        builder.new_dim() if dim == at_start != next_dim else dim
        for dim, at_start, next_dim in zip(old.shape, start, new.shape, strict=True)
    )
    is_news = k not in carried or shape != old.shape
    carried[k] = Tensor("", old.dtype, shape)
    return is_news


def _written_back(
    builder: Builder, first: Sequence[Any], results: dict[int, Tensor], step: Pass
) -> Iterator[Any]:
    """Give the last pass's variables, and let the caller's tensors see what was done in place."""
    for k, leaf in enumerate(first):
        if k in step.overwritten:
            if k in step.shared or sum(leaf is other for other in first) > 1:
                raise UnsupportedError(_ALIASED)
            if k not in step.rebound:
                builder.overwrite(leaf, results[k])
                yield leaf
                continue
            builder.overwrite(leaf, Tensor(LOST, leaf.dtype, leaf.shape))
        yield results.get(k, leaf)


def _fresh(builder: Builder, like: Tensor, start: Sequence[Any] | None = None) -> Tensor:
    pairs = zip(like.shape, start or like.shape, strict=True)
    shape = tuple(dim if dim == at_start else builder.new_dim() for dim, at_start in pairs)
    return Tensor(builder.new_name("carried"), like.dtype, shape)


def _copy(leaf: Any) -> Any:
    return dataclasses.replace(leaf) if isinstance(leaf, Tensor) else leaf


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _outline(value: Any) -> Any:
    return [_outline(item) for item in value] if isinstance(value, tuple) else None


def _rebuilt(like: Arguments, leaves: Sequence[Any]) -> Arguments:
    remaining = iter(leaves)

    def fill(value: Any) -> Any:
        return type(value)(map(fill, value)) if isinstance(value, tuple) else next(remaining)

    return tuple(map(fill, like))
