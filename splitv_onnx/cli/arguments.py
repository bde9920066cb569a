"""Reading sizes and shapes in the ways that people type them."""

import argparse
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NoReturn

from splitv_onnx.checking.compare.tolerance import checked
from splitv_onnx.errors import UsageError
from splitv_onnx.spec import Dim
from splitv_onnx.targets.emitting import Target

_LIST_OPTIONS = ("--sizes", "--shape")
_NUMBERS = re.compile(r"[\[(]?-?\d[-\d,x\s]*[\])]?,?")
_INTEGER = re.compile(r"[-+]?\d{1,30}")
_TIMES = re.compile(r"([^xX*\s,]+)((?:\s*[xX*]\s*(?:-?\d+|\?|[A-WYZ]))+)")
_DYNAMIC = ("?", "-1", "none", "null")
_LOOKALIKES = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00d7": "x", "\u3001": ","})


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later option shares its prefix.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'")


def join_number_lists(words: Sequence[str]) -> list[str]:
    """Attach `-1,3`, and lists that the shell cut at spaces, to their option."""
    joined: list[str] = []
    for word in words:
        option, equals, _ = joined[-1].partition("=") if joined else ("", "", "")
        if option in _LIST_OPTIONS and not equals and not re.match(r"--|-o$", word):
            joined[-1] += f"={word}"
        elif option in _LIST_OPTIONS and equals and _NUMBERS.fullmatch(word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).strip()
    return text[1:-1].strip() if text[:1] + text[-1:] in ("[]", "()", "{}") else text


def _items(text: str) -> list[str]:
    text = text.removesuffix(",").strip()
    return [item.strip("'\"") for item in re.split(r"\s*[,;]\s*|\s+", text)] if text else []


def parse_sizes(text: str) -> list[int]:
    items = _items(_bare(text))
    if not items or not all(map(_INTEGER.fullmatch, items)):
        raise UsageError(f"--sizes takes whole numbers, like 2,-1,3; got '{text}'")
    return [int(item) for item in items]


def parse_shape(text: str) -> list[Dim]:
    """Read `1,3,640,640`, `1x3x640x640`, `[batch, 10]` or `?,10`."""
    bare = _bare(text)
    times = _TIMES.fullmatch(bare)
    items = [times[1], *re.findall(r"[^xX*\s]+", times[2])] if times else _items(bare)
    dims: list[Dim] = []
    for item in items:
        if item.lower() in _DYNAMIC:
            dims.append(None)
        elif _INTEGER.fullmatch(item) and int(item) >= 0:
            dims.append(int(item))
        elif re.fullmatch(r"[^\W\d][\w.:/-]*", item):
            dims.append(item)
        else:
            raise UsageError(
                f"'{item}' in the shape '{text}' is no dimension; write it like 1,3,640,640"
            )
    return dims


def parse_named_shape(text: str) -> tuple[str | None, list[Dim]]:
    """Read `name=shape`, `name:shape` or a bare shape."""
    name, _, shape = text.rpartition("=" if "=" in text else ":")
    return name or None, parse_shape(shape)


def parse_names(text: str, known: Sequence[str]) -> list[str]:
    """Read `a,b`, `"a b"` or `[a, b]`. A known name stays whole, and so does a glob's `[0,1]`."""
    if text in known:
        return [text]
    listed = text.strip()
    listed = listed[1:-1] if re.fullmatch(r"\[[^\[\]]*,[^\[\]]*\]", listed) else listed
    return [name.strip("'\"") for name in re.findall(r"(?:\[[^\]]*\]|[^,\s])+", listed)] or [text]


def parse_tolerance(text: str) -> float:
    """Read `1e-3`, `0.001` or `0.1%`."""
    bare = _bare(text)
    try:
        return checked(float(bare.removesuffix("%")) / (100 if bare.endswith("%") else 1))
    except ValueError:
        message = f"'{text}' is no number of 0 or more; write it like 1e-3, 0.001 or 0.1%"
        raise argparse.ArgumentTypeError(message) from None


def add_model(parser: argparse.ArgumentParser, what: str = "the model file") -> None:
    parser.add_argument("model", metavar="MODEL", help=what)


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="the file to write")
    parser.add_argument(
        "--target",
        type=str.lower,
        choices=[target.value for target in Target],
        default=Target.AUTO.value,
        help="which ops the result may hold. standard: only ONNX's own; portable: those that "
        "runtimes other than onnxruntime take; custom: ours too, which are fast with our kernel "
        "library; auto (default): standard, except that make and convert write our SplitV where "
        "sizes are not known ahead",
    )
