"""The values that a model knows by name: its vocabularies, and what it tests its inputs for."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from splitv_onnx.checking.inputs.given import Array
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op

_KEYS = {
    "CategoryMapper": ("cats_strings", "cats_int64s"),
    "LabelEncoder": (
        "keys_strings",
        "keys_int64s",
        "keys_floats",
        "keys_tensor",
        "classes_strings",
    ),
    "OneHotEncoder": ("cats_strings", "cats_int64s"),
    "TfIdfVectorizer": ("pool_strings", "pool_int64s"),
}
_FINDS_MISSING = ("Imputer", "IsNaN", "TreeEnsemble")
_FEWEST_USUAL, _MOST_COMPARED = 3, 2**16
"""An Equal with so many constants is a vocabulary too."""


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    value: ir.Value
    keys: tuple[Any, ...]
    is_usual: bool = True
    """Whether the value is a key as a rule. Otherwise the keys are rare marks, such as NaN."""
    is_strict: bool = False
    """Whether anything else is refused."""


def vocabulary_of(node: ir.Node) -> Vocabulary | None:
    if not node.inputs or (value := node.inputs[0]) is None:
        return None
    given = {name: each.value for name, each in node.attributes.items() if not each.is_ref()}
    lists = [_plain(given[name]) for name in _KEYS.get(node.op_type, ()) if name in given]
    if lists := [keys for keys in lists if keys]:
        # CategoryMapper goes either way.
        takes_text = (facts.dtype_of(value) or value.dtype) in (ir.DataType.STRING, None)
        return Vocabulary(value, lists[0 if takes_text else -1], is_strict=given.get("zeros") == 0)
    if node.op_type.startswith(_FINDS_MISSING):
        marks = (given[name] for name in given if name.startswith("replaced_value"))
        return Vocabulary(value, (math.nan, *marks), is_usual=False)
    for one, other in (node.inputs, node.inputs[::-1]) if _is_equality(node) else ():
        stored = other and facts.stored_tensor(other)
        if one and stored and stored.size <= _MOST_COMPARED and not facts.is_out_of_reach(stored):
            keys = _plain(stored)
            return Vocabulary(one, keys, is_usual=len(keys) >= _FEWEST_USUAL)
    return None


def merged(shifted: Sequence[tuple[Vocabulary, int]]) -> list[Any]:
    """Give the keys for a value that meets each vocabulary after a number is added to it."""
    lists = [
        [key if isinstance(key, str) else key - shift for key in each.keys]
        for each, shift in shifted
    ]
    needed = [set(keys) for keys, (each, _) in zip(lists, shifted, strict=True) if each.is_strict]
    return [key for keys in lists for key in keys if all(key in other for other in needed)]


def typed(keys: Iterable[Any], dtype: np.dtype[Any]) -> Array:
    """Give the keys that an input of this type can hold. A Cast may lie between the two."""
    held = []
    for key in keys:
        with contextlib.suppress(ValueError, OverflowError):
            held.append(_typed(key, dtype))
    return np.array(list(dict.fromkeys(held)), dtype)


def unknown(keys: Array) -> Array:
    """Give values that are likely none of the keys, some of them close to one."""
    if keys.dtype.kind == "O":
        return np.array([f"{keys[0]}\N{EM DASH}", "", keys[-1].swapcase(), "nan"], object)
    known = sorted(key for key in keys.tolist() if math.isfinite(key)) or [0]
    gaps = sorted({key + 1 for key in known} - set(known))
    return typed([gaps[-1], math.nan, known[0] - 1, gaps[0], known[-1] + 0.5], keys.dtype)


def writable(fed: Any) -> Array:
    """Copy an input. numpy's own strings would cut a longer word short."""
    array = np.array(fed, order="C")
    return array.astype(object) if array.dtype.kind == "U" else array


def _typed(key: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "O":
        return str(key)
    if dtype.kind not in "iu":
        return float(key)
    if not np.iinfo(dtype).min <= (whole := int(key)) <= np.iinfo(dtype).max:
        raise OverflowError
    return whole


def _is_equality(node: ir.Node) -> bool:
    return is_op(node, "Equal") and len(node.inputs) == 2


def _plain(stored: Any) -> tuple[Any, ...]:
    if hasattr(stored, "numpy"):
        is_text = stored.dtype == onnx.TensorProto.STRING
        stored = (
            ir.serde.serialize_tensor(stored).string_data
            if is_text
            else stored.numpy().ravel().tolist()
        )
    texts = (key.decode(errors="replace") if isinstance(key, bytes) else key for key in stored)
    return tuple(dict.fromkeys(texts))
