"""The manual's examples run, and its links lead somewhere. The framework pages have their own tests."""

import re
import shlex

import onnx
import pytest
from graphs import needs_kernel, parse
from shared_data import ROOT

import splitv_onnx as sv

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
        for command in re.findall(r"splitv-onnx ([^&#\n]+)", block) if language == "sh" else ():
            status, _, err = cli(*shlex.split(command))
            assert status == 0, err
            ran += 1
    assert ran


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_name_and_rule_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    for name in (*sv.__all__, *sv.passes.__all__):
        assert name in manual
    for rule in sv.passes.RULE_NAMES:
        assert f"| `{rule}`" in manual
