import re
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))
}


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
