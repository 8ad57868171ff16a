"""Each page's `sh` and `python` blocks run as written, in an empty folder."""

import re
import shlex
import sys

import fire
import monai.bundle
import pytest

from csam_monai import cli
from tests.support import ROOT, shell

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("bundles/*/docs/README.md"))]
BLOCK = re.compile(r"(?ms)^```(sh|python)\n(.*?)^```")


def run_line(words):
    if words[0] == "csam":
        cli.run(words[1:])
    else:
        assert words[:3] == ["python", "-m", "monai.bundle"]
        fire.Fire(monai.bundle, words[3:])


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_commands(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bundles").symlink_to(ROOT / "bundles")
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, {})
        else:
            for line in code.replace("\\\n", " ").splitlines():
                run_line(shlex.split(line, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_demo(tmp_path):
    done = shell([sys.executable, ROOT / "scripts" / "demo.py"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Mean Dice" in (tmp_path / done.stdout.rpartition("Report: ")[2].strip()).read_text()
