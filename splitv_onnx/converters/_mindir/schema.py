"""The part of MindIR's protobuf schema that is read here. Protobuf keeps the other fields."""

from __future__ import annotations

import enum
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any

# Per message, each field's number and type. A star marks a repeated field.
_MESSAGES = {
    "Model": {
        "version": (5, "string"),
        "graph": (7, "Graph"),
        "functions": (8, "*Graph"),
        "little_endian": (10, "bool"),
        "primitives": (12, "*Primitive"),
    },
    "Graph": {
        "node": (1, "*Node"),
        "name": (2, "string"),
        "parameter": (3, "*Tensor"),
        "input": (5, "*ValueInfo"),
        "output": (6, "*ValueInfo"),
    },
    "Node": {
        "input": (1, "*string"),
        "output": (2, "*string"),
        "name": (3, "string"),
        "op_type": (4, "string"),
        "attribute": (5, "*Attribute"),
        "scope": (7, "string"),
    },
    "Attribute": {
        "name": (1, "string"),
        "f": (2, "float"),
        "i": (3, "int64"),
        "d": (4, "double"),
        "s": (5, "bytes"),
        "floats": (8, "*float"),
        "doubles": (9, "*double"),
        "ints": (10, "*int64"),
        "strings": (11, "*bytes"),
        "tensors": (12, "*Tensor"),
        "type": (16, "int32"),
        "values": (17, "*Attribute"),
        "sequence": (18, "Sequence"),
    },
    "Sequence": {"has_dynamic_length": (1, "bool")},
    "Tensor": {
        "dims": (1, "*int64"),
        "data_type": (2, "int32"),
        "name": (7, "string"),
        "raw_data": (9, "bytes"),
        "external_data": (12, "ExternalData"),
        "compression": (16, "int32"),
    },
    "ExternalData": {"location": (1, "string"), "offset": (2, "int64"), "length": (3, "int64")},
    "ValueInfo": {"name": (1, "string"), "tensor": (2, "*Tensor")},
    "Primitive": {
        "name": (1, "string"),
        "op_type": (2, "string"),
        "attribute": (3, "*Attribute"),
        "instance_name": (4, "string"),
        "kind": (5, "int32"),
    },
}

DYNAMIC = -1
UNKNOWN_RANK = -2
REFERENCE = "REF::"  # Starts the op_type of a node that calls a primitive, a graph or a value.


class Kind(enum.IntEnum):
    """The values of `Attribute.type` that are told apart here."""

    INT64 = 7
    BOOL = 9
    TENSORS = 19
    TUPLE = 20
    LIST = 21
    UMONAD = 23
    IOMONAD = 24
    NONE = 25
    SCALAR = 39


def _model_class() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="mindir.proto", package="mindir")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.removeprefix("*")
            label = field_type.LABEL_OPTIONAL if kind == declared else field_type.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".mindir.{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("mindir.Model"))


Model = _model_class()
