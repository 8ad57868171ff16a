"""scripts/setup, with stand-ins for the interpreters and pip."""

import shutil

import pytest

from tests.support import ROOT, shell

WANTED = (ROOT / ".python-version").read_text().strip()
PYTHON = """#!/bin/sh
case "$*" in
    *version_info*) echo {version} ;;
    *realpath*) echo "$0" ;;
    "-m venv --clear .venv") rm -rf .venv && mkdir -p .venv/bin && cp "$0" .venv/bin/python && cp "$0" .venv/bin/pip ;;
    install*) echo {version} >> installs ;;
    *) exit 1 ;;
esac
"""


@pytest.fixture
def clone(tmp_path):
    for folder in ("scripts", "bin"):
        (tmp_path / folder).mkdir()
    for name in (
        ".python-version",
        "pyproject.toml",
        "requirements.txt",
        "scripts/tested-versions.txt",
        "scripts/setup",
    ):
        shutil.copy(ROOT / name, tmp_path / name)
    for tool in ("bash", "cat", "cksum", "cp", "cut", "dirname", "mkdir", "rm", "touch"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    add_python(tmp_path / "bin" / "python3", "3.99")
    return tmp_path


def add_python(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PYTHON.format(version=version))
    path.chmod(0o755)
    return path


def set_up(clone, *extras, **env):
    return shell([clone / "scripts" / "setup", *extras], env={"PATH": str(clone / "bin"), **env})


def test_it_passes_over_a_newer_python_and_installs_once(clone):
    add_python(clone / "bin" / f"python{WANTED}", WANTED)
    assert [set_up(clone, *extras).returncode for extras in (["test"], ["test"], [])] == [0, 0, 0]
    assert (clone / "installs").read_text().split() == [WANTED]


def test_it_rebuilds_the_environment_of_an_older_python(clone):
    python = add_python(clone / "elsewhere" / "python", WANTED)
    assert set_up(clone, PYTHON=str(python)).returncode == 0
    add_python(clone / ".venv" / "bin" / "python", "3.11")
    assert "Rebuilding" in set_up(clone, PYTHON=str(python)).stderr
    assert (clone / "installs").read_text().split() == [WANTED, WANTED]


def test_without_the_right_python_it_says_so_and_removes_nothing(clone):
    old = add_python(clone / ".venv" / "bin" / "python", "3.11")
    done = set_up(clone)
    assert done.returncode == 1 and f"Python {WANTED} is needed" in done.stderr and old.exists()
