"""The package's structure: imports point one way, and private members are used in one place."""

import ast

import pytest
from shared_data import ROOT

PACKAGE = ROOT / "splitv_onnx"
LAYERS = [
    "errors limits text progress",
    "spec",
    "files",
    "graph",
    "splits",
    "domain",
    "shapes",
    "opsets",
    "repair",
    "targets",
    "runtime",
    "checking",
    "timing",
    "passes",
    "conversion inspection optimization splitv",
    "converters",
    "__init__",
    "cli",
    "__main__",
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts.split()}


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                if top == "splitv_onnx":
                    yield rest[0] if rest and rest[0] in LEVELS else "__init__"


@pytest.mark.parametrize("part", sorted({part_of(path) for path in PACKAGE.rglob("*.py")}))
def test_imports_point_down(part):
    for path in (path for path in PACKAGE.rglob("*.py") if part_of(path) == part):
        upward = {p for p in imported_parts(path) if p != part and LEVELS[p] >= LEVELS[part]}
        assert not upward, f"{path.name} imports {upward}"


def test_one_module_touches_private_members_of_onnx_ir():
    def touches(path):
        return any(
            isinstance(node, ast.Attribute)
            and node.attr in ("_uses", "_inputs", "_outputs", "_producer", "_add_usage", "_graph")
            and ast.unparse(node.value) != "self"
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
        )

    assert list(filter(touches, PACKAGE.rglob("*.py"))) == [PACKAGE / "graph/internals.py"]
