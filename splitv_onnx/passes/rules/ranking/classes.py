"""Sets of things that belong together, such as lengths that are known to be equal."""

from collections.abc import Hashable, Iterable

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols


class Classes:
    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def of(self, member: Hashable) -> Hashable:
        """Give the one member that stands for this one's whole set."""
        path = []
        while member in self._parents:
            path.append(member)
            member = self._parents[member]
        self._parents.update(dict.fromkeys(path, member))
        return member

    def join(self, members: Iterable[Hashable]) -> None:
        first, *others = dict.fromkeys(map(self.of, members)) or [None]
        self._parents.update(dict.fromkeys(others, first))


def declared_names(model: ir.Model) -> dict[Hashable, str]:
    """Give the names of the inputs' lengths. A request that gives a name two lengths may fail."""
    dims = (dim for value in model.graph.inputs for dim in facts.shape_of(value) or ())
    return {dim.product: str(dim) for dim in dims if isinstance(dim, symbols.Symbol)}
