"""The package's structure: imports point one way, and private members are used in one place."""

import ast
import graphlib
from collections import defaultdict

import pytest
from shared_data import ROOT

PACKAGE = ROOT / "splitv_onnx"
LAYERS = {
    "": """errors limits text progress, spec, files, graph, splits, domain, shapes, opsets, repair,
        targets, runtime, checking, timing, passes, conversion inspection splitv,
        converters, optimization, __init__, cli, __main__""",
    "passes": """results rewrite, patterns, batching kernel_choice, rules converting measuring,
        optimizer, __init__""",
    "passes/batching": "program __init__, cost, lanes, sinks, ops, search",
    "passes/rules": "bags batch cleanup pipelines ranking splits, __init__",
}
"""For a folder, its parts from the bottom up. Parts between two commas do not know each other."""
MODULES = sorted(PACKAGE.rglob("*.py"))
MOST_MODULES_A_FOLDER = 16


def imported_files(path):
    """Imports only for the type checker aside."""
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = [
        n for n in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(n, "test", ast.Pass()))
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                place = ROOT.joinpath(*name.split("."))
                if place.is_relative_to(PACKAGE):
                    stems = (place, place / "__init__", place.parent, place.parent / "__init__")
                    yield next(p for stem in stems if (p := stem.with_suffix(".py")) in MODULES)


@pytest.fixture(scope="module")
def imports():
    """For each folder, which of its parts imports which."""
    found = defaultdict(lambda: defaultdict(set))
    for path in MODULES:
        for other in set(imported_files(path)) - {path}:
            one, two = (p.relative_to(PACKAGE).with_suffix("").parts for p in (path, other))
            depth = next(
                k for k, pair in enumerate(zip(one, two, strict=False)) if len(set(pair)) > 1
            )
            found["/".join(one[:depth])][one[depth]].add(two[depth])
    return found


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_point_down(imports, folder):
    levels = {
        p: level for level, parts in enumerate(LAYERS[folder].split(",")) for p in parts.split()
    }
    assert set(levels) == {
        p.relative_to(PACKAGE / folder).with_suffix("").parts[0]
        for p in MODULES
        if p.is_relative_to(PACKAGE / folder)
    }
    for part, others in imports[folder].items():
        upward = {other for other in others if levels[other] >= levels[part]}
        assert not upward, f"{part} imports {upward}"


def test_no_folder_holds_a_cycle(imports):
    assert {"checking", "checking/inputs", "passes/batching/ops"} < set(imports)
    for parts in imports.values():
        graphlib.TopologicalSorter(parts).prepare()


@pytest.mark.parametrize("folder", ["cleanup", "splits"])
def test_a_rule_is_a_module_that_knows_no_other(imports, folder):
    assert not imports[f"passes/rules/{folder}"]
    for path in (PACKAGE / "passes/rules" / folder).glob("[!_]*.py"):
        assert "\nRULE = " in path.read_text("utf-8")


@pytest.mark.parametrize("package", ["checking", "passes"])
def test_no_folder_is_a_heap(package):
    for init in (PACKAGE / package).rglob("__init__.py"):
        assert len(list(init.parent.glob("[!_]*.py"))) <= MOST_MODULES_A_FOLDER, init.parent


def test_one_module_touches_private_members_of_onnx_ir():
    def touches(path):
        return any(
            isinstance(node, ast.Attribute)
            and node.attr in ("_uses", "_inputs", "_outputs", "_producer", "_add_usage", "_graph")
            and ast.unparse(node.value) != "self"
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
        )

    assert list(filter(touches, PACKAGE.rglob("*.py"))) == [PACKAGE / "graph/internals.py"]
