"""The only package that touches model files.

In memory, a model read from a file names its external data by checked absolute paths. Saving
streams that data to its new place and makes the paths relative again.
"""

from splitv_onnx.files.atomic import destination, write_file
from splitv_onnx.files.loading import (
    ModelSource,
    as_proto,
    hand_back,
    is_mindir,
    load,
    read_proto,
    to_proto,
)
from splitv_onnx.files.saving import detach_from_data, loadable, model_destination, save
from splitv_onnx.files.spelling import in_utf8, temporary_folder

__all__ = [
    "ModelSource",
    "as_proto",
    "destination",
    "detach_from_data",
    "hand_back",
    "in_utf8",
    "is_mindir",
    "load",
    "loadable",
    "model_destination",
    "read_proto",
    "save",
    "temporary_folder",
    "to_proto",
    "write_file",
]
