"""Giving a split inside a local function the attributes that its callers pass.

A function that is called with several values of such an attribute is copied, once for each.
"""

import functools

import onnx_ir as ir

from splitv_onnx.graph.builder import Names
from splitv_onnx.graph.reading import is_split
from splitv_onnx.graph.record import DOMAIN

_Binding = dict[str, ir.Attr | None]


def bind_split_attributes(model: ir.Model) -> None:
    if model.functions:
        _Binder(model).visit(model.graph)


def _references(node: ir.Node) -> dict[str, str]:
    return {name: a.ref_attr_name for name, a in node.attributes.items() if a.ref_attr_name}


class _Binder:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._sources = {key: f for key, f in model.functions.items() if f.domain != DOMAIN}
        self._names = Names(function.name for function in self._sources.values())
        self._variants: dict[ir.OperatorIdentifier, dict[str, ir.Function]] = {}
        self._needed = functools.cache(self._find_needed)

    def _decisive(self, node: ir.Node) -> dict[str, str]:
        """Give the node's attribute references on which some split depends."""
        references = _references(node)
        if is_split(node, self._model):
            return references
        needed = self._needed(node.op_identifier())
        return {name: outer for name, outer in references.items() if name in needed}

    def _find_needed(self, key: ir.OperatorIdentifier) -> frozenset[str]:
        nodes = self._sources[key].all_nodes() if key in self._sources else ()
        return frozenset(outer for node in nodes for outer in self._decisive(node).values())

    def visit(self, graph: ir.Graph) -> None:
        for node in graph.all_nodes():
            source = self._sources.get(node.op_identifier())
            if source is not None:
                node.op_type = self._variant(source, node).name

    def _variant(self, source: ir.Function, call: ir.Node) -> ir.Function:
        binding: _Binding = {
            name: call.attributes.get(name, source.attributes.get(name))
            for name in sorted(self._needed(source.identifier()))
        }
        variants = self._variants.setdefault(source.identifier(), {})
        key = repr([attribute and attribute.value for attribute in binding.values()])
        if key not in variants:
            function = source.clone() if binding else source
            if variants:
                function.name = self._names.fresh(source.name)
            variants[key] = self._model.functions[function.identifier()] = function
            self._substitute(function, binding)
            self.visit(function.graph)
        return variants[key]

    def _substitute(self, function: ir.Function, binding: _Binding) -> None:
        for node in function.all_nodes():
            for name, outer in self._decisive(node).items():
                given = binding[outer]
                if given is None or given.value is None:
                    del node.attributes[name]
                else:
                    node.attributes[name] = ir.Attr(name, given.type, given.value)
