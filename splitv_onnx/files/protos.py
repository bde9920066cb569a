"""Walks over everything that a ModelProto nests."""

from collections.abc import Iterator

import onnx

Body = onnx.GraphProto | onnx.FunctionProto


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def bodies(model: onnx.ModelProto) -> Iterator[Body]:
    """Yield the main graph, the functions and all their subgraphs."""
    waiting: list[Body] = [*model.functions, model.graph]
    while waiting:
        body = waiting.pop()
        yield body
        for node in body.node:
            if node.attribute:
                waiting.extend(subgraphs(node))


def nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in bodies(model):
        yield from body.node


def nodes_in(body: Body) -> Iterator[onnx.NodeProto]:
    """Yield the nodes of one graph or function, and of its subgraphs."""
    for node in body.node:
        yield node
        for subgraph in subgraphs(node):
            yield from nodes_in(subgraph)


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield every stored tensor: initializers and attributes, dense and sparse."""
    training = [g for info in model.training_info for g in (info.initialization, info.algorithm)]
    for body in (*bodies(model), *training):
        attributes = [attribute for node in body.node for attribute in node.attribute]
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
            for sparse in body.sparse_initializer:
                yield from (sparse.values, sparse.indices)
        else:
            attributes.extend(body.attribute_proto)
        for attribute in attributes:
            if attribute.HasField("t"):
                yield attribute.t
            elif attribute.HasField("sparse_tensor"):
                yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            yield from attribute.tensors


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy
