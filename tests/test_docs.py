"""The examples of the manual run. Those of one page share their names."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = {
    path.name: blocks
    for path in MANUAL
    if (blocks := re.findall(r"^```python\n(.*?)^```", path.read_text(), re.M | re.S))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(PAGES[page]))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_reference_is_current_and_every_public_name_has_a_docstring():
    page = runpy.run_path(ROOT / "tools" / "build_reference.py")["page"]()
    assert (ROOT / "docs" / "reference.md").read_text() == page, "run `make reference`"


@pytest.mark.parametrize("path", MANUAL, ids=lambda path: path.name)
def test_links_lead_to_files_and_headings(path):
    prose = re.sub(r"```.*?```|`.*?`", "", path.read_text(), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
