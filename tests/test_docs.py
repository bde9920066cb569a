"""The manual's examples run, and its links lead somewhere. The framework pages have their own tests."""

import re
import runpy
import shlex

import onnx
import pytest
from graphs import needs_kernel, parse
from shared_data import ROOT

import splitv_onnx as sv
from splitv_onnx.cli import main

PAGES = ["command-line", "deploying", "optimizer", "python", "repair", "verification"]
RUNNABLE = [ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in PAGES)]
MODEL = """g (float[batch, 10] x) => (float[batch, 2] y, float[batch, 8] z) <int64[2] s = {2, 8}> {
  a, b = Split <axis = 1> (x, s) y = Relu(a) z = Relu(b) }"""


@needs_kernel
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples(cli, page):
    onnx.save(parse(MODEL), "model.onnx")
    names, ran = {}, 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, names)
            ran += 1
        for script in re.findall(r"python (examples/\S+)", block) if language == "sh" else ():
            runpy.run_path(ROOT / script)
        for command in re.findall(r"splitv-onnx ([^&#\n]+)", block) if language == "sh" else ():
            status, _, err = cli(*shlex.split(command))
            assert status == 0, err
            ran += 1
    assert ran


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda page: page.name,
)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def code_in(page):
    return "\n".join(re.findall(r"```.*?```|`[^`]+`", (ROOT / page).read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("name", [*sv.__all__, *sv.passes.__all__])
def test_every_public_name_is_shown_on_its_page(name):
    page = "docs/pytorch.md" if name == "converters" else "docs/python.md"
    assert re.search(rf"\b{name}\b", code_in(page))


@pytest.mark.parametrize("rule", sv.passes.RULE_NAMES)
def test_the_optimizer_page_has_a_row_for_every_rule(rule):
    assert f"\n| `{rule}` |" in (ROOT / "docs/optimizer.md").read_text("utf-8")


def test_the_command_line_page_shows_every_command_and_option(capsys):
    def help_of(*words):
        with pytest.raises(SystemExit):
            main([*words, "--help"])
        return capsys.readouterr().out

    shown = code_in("docs/command-line.md")
    commands = re.findall(r"^    ([a-z]+) ", help_of(), re.MULTILINE)
    assert "optimize" in commands
    for command in commands:
        assert f"splitv-onnx {command} " in shown
        for option in set(re.findall(r"--[a-z-]+", help_of(command))) - {"--help", "--output"}:
            assert re.search(rf"{option}\b", shown), f"{command} {option}"


def test_the_architecture_page_names_only_files_that_exist():
    paths = re.findall(r"`([\w./]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    folders = ("splitv_onnx", "tests", "ops", "benchmarks")
    present = [
        f"/{p.relative_to(ROOT).as_posix()}"
        for f in folders
        for p in (ROOT / f, *(ROOT / f).rglob("*"))
    ]
    assert len(paths) > 30
    for path in set(paths) - {".ci/"}:
        assert any(each.endswith(f"/{path.rstrip('/')}") for each in present), path
