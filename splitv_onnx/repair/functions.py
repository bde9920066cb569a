"""Giving a split inside a local function the attributes that its callers pass.

A function that is called with several values of such an attribute is copied, once for each.
"""

import contextlib
import functools

import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.graph.builder import Names
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.internals import set_inputs
from splitv_onnx.graph.walking import standard_opset, user_functions
from splitv_onnx.limits import MAX_FUNCTION_COPIES
from splitv_onnx.splits.reading import is_split

_Binding = dict[str, ir.Attr | None]


def bind_split_attributes(model: ir.Model) -> None:
    if model.functions:
        _align_opsets(model)
        _Binder(model).visit(model.graph)


def _align_opsets(model: ir.Model) -> None:
    """Give functions the model's opset where that changes no op: new nodes must suit both."""
    opset = standard_opset(model.opset_imports)
    for function in user_functions(model):
        own = function.opset_imports.get("")
        if own is None or opset is None or opset == own:
            continue
        op_types = {node.op_type for node in function.all_nodes() if not node.domain}
        with contextlib.suppress(onnx.defs.SchemaError, TypeError):
            if all(_version(op_type, own) == _version(op_type, opset) for op_type in op_types):
                function.opset_imports[""] = opset


def _version(op_type: str, opset: int) -> int:
    return onnx.defs.get_schema(op_type, opset).since_version


def _references(node: ir.Node) -> dict[str, str]:
    return {name: a.ref_attr_name for name, a in node.attributes.items() if a.ref_attr_name}


class _Binder:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._sources = {key: f for key, f in model.functions.items() if f.domain != DOMAIN}
        self._names = Names(function.name for function in self._sources.values())
        self._variants: dict[ir.OperatorIdentifier, dict[str, ir.Function]] = {}
        self._copies = 0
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
        omitted = self._omitted(source, call)
        key = repr([omitted, *(attribute and attribute.value for attribute in binding.values())])
        if key not in variants:
            function = source.clone()
            if variants:
                self._count_copy(source)
                function.name = self._names.fresh(source.name)
            variants[key] = self._model.functions[function.identifier()] = function
            self._substitute(function, binding)
            for value in (function.inputs[index] for index in omitted):
                for node in value.consumers():
                    set_inputs(node, [None if v is value else v for v in node.inputs])
            self.visit(function.graph)
        return variants[key]

    def _count_copy(self, source: ir.Function) -> None:
        self._copies += 1
        if self._copies > MAX_FUNCTION_COPIES:
            raise ModelError(
                f"functions such as '{source.name}' are called with more than "
                f"{MAX_FUNCTION_COPIES:,} sets of split attributes, which is the limit"
            )

    def _omitted(self, source: ir.Function, call: ir.Node) -> list[int]:
        """List the optional inputs that this call leaves out, and that may be a split's sizes."""
        return [
            index
            for index, value in enumerate(source.inputs)
            if index >= len(call.inputs) or call.inputs[index] is None
            if any(
                is_split(node, self._model) or node.op_identifier() in self._sources
                for node in value.consumers()
            )
        ]

    def _substitute(self, function: ir.Function, binding: _Binding) -> None:
        for node in function.all_nodes():
            for name, outer in self._decisive(node).items():
                given = binding[outer]
                if given is None or given.value is None:
                    del node.attributes[name]
                else:
                    node.attributes[name] = ir.Attr(name, given.type, given.value)
