import doctest
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent


def examples(fence):
    """By page, the code blocks that open with this fence."""
    return {
        page.name: blocks
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        if (blocks := re.findall(rf"^```{fence}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))
    }


# Blocks fenced as "python download" fetch a pretrained model, so no test runs them.
EXAMPLES, TORCH_EXAMPLES = examples("python"), examples("python torch")
DOCUMENTED = [
    ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("python/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    source = "\n".join(EXAMPLES[page])
    if "pyspark" in source and not shutil.which("java"):
        pytest.skip("needs Java")
    monkeypatch.chdir(tmp_path)
    exec(compile(source, page, "exec"), names := {"__name__": "example"})
    pyplot.close("all")
    assert "ferroshap" in names


@pytest.mark.parametrize("page", TORCH_EXAMPLES)
def test_examples_with_torch_run_where_it_is_installed(page):
    pytest.importorskip("torch")
    exec(compile("\n".join(TORCH_EXAMPLES[page]), page, "exec"), names := {"__name__": "example"})
    assert "result" in names


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_modules_docstring_examples_hold(name, tmp_path, monkeypatch):
    if "spark" in name and not shutil.which("java"):
        pytest.skip("needs Java")
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(import_module(name))
    pyplot.close("all")
    assert tried and not failed
