"""Runs the check of toolchains and privileges on machines that a PATH of scripts imitates."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# The programs that make and the check itself use.
SYSTEM = ["bash", "cat", "dirname", "find", "grep", "make", "sed", "sort"]

# A machine that has everything. Each value is the body of a shell script.
COMPLETE = {
    "apt-get": "",
    "cargo": "echo cargo 1.100.0",
    "cc": "",
    "git": "",
    "go": "echo go version go1.100.0 linux/amd64",
    "gofmt": "",
    "id": "echo 0",
    "node": "echo v100.0.0",
    "npm": "",
    "python3": "echo Python 3.100.0",
    "rustup": "",
    "uname": "echo Linux",
    "unshare": "",
}

# The programs that differ from COMPLETE. None takes a program away.
Changes = dict[str, str | None]

NOT_ROOT: Changes = {"id": "echo 54321"}
ONLY_VERSION = 'test "$1" = --version && echo 100.0.0'


def run(folder: Path, changes: Changes, *command: str) -> subprocess.CompletedProcess[str]:
    for name in SYSTEM:
        path = shutil.which(name)
        assert path, f"{name} is missing"
        (folder / name).symlink_to(path)
    for name, body in (COMPLETE | changes).items():
        if body is not None:
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
    return subprocess.run(
        command, cwd=ROOT, env={"PATH": str(folder)}, capture_output=True, text=True, timeout=60
    )


def problems(result: subprocess.CompletedProcess[str]) -> list[str]:
    return [line for line in result.stderr.splitlines() if line.startswith("  - ")]


@pytest.mark.parametrize(
    ("goal", "changes"),
    [
        ("test", {}),
        ("lint", {"unshare": "exit 1"}),
        ("lint", {"cargo": ONLY_VERSION}),
        ("demo", dict.fromkeys(["go", "node", "npm", "git", "apt-get", "unshare"])),
        ("demo", {"python3": "echo Python 3.10.0"}),
    ],
)
def test_a_machine_with_enough_passes_silently(tmp_path: Path, goal: str, changes: Changes) -> None:
    result = run(tmp_path, changes, "tests/setup/preflight.sh", goal)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("goal", "changes", "expected"),
    [
        ("demo", {"cargo": None}, ["Rust is missing"]),
        ("demo", {"cargo": "echo cargo 1.94.1"}, ["Rust 1.94.1 is too old"]),
        ("demo", {"python3": "echo Python 3.9.2"}, ["Python 3.9.2 is too old"]),
        ("demo", {"python3": ONLY_VERSION}, ["pip is missing"]),
        ("test", {"python3": "echo Python 3.10.0"}, ["Python 3.10.0 is too old"]),
        ("test", {"go": "echo go version go1.9.7"}, ["Go 1.9.7 is too old"]),
        ("test", {"node": "echo v20.18.3"}, ["Node 20.18.3 is too old"]),
        ("test", {"npm": None, "git": None}, ["npm is missing", "git is missing"]),
        ("test", {"uname": "echo Darwin"}, ["needs Linux"]),
        ("test", {"unshare": "exit 1"}, ["SYS_ADMIN"]),
        ("test", NOT_ROOT | {"unshare": "exit 1"}, ["user namespaces"]),
        ("test", NOT_ROOT, ["uidmap"]),
        ("test", NOT_ROOT | {"newuidmap": "", "newgidmap": ""}, ["/etc/subuid"]),
        ("lint", {"gofmt": None}, ["gofmt is missing"]),
        ("lint", {"rustup": None, "cargo": ONLY_VERSION}, ["clippy is", "rustfmt is"]),
    ],
)
def test_what_is_missing_is_named(
    tmp_path: Path, goal: str, changes: Changes, expected: list[str]
) -> None:
    result = run(tmp_path, changes, "tests/setup/preflight.sh", goal)
    assert result.returncode == 1
    for problem, words in zip(problems(result), expected, strict=True):
        assert words in problem


@pytest.mark.parametrize("goal", ["demo", "test", "lint"])
def test_make_reports_every_problem_before_it_builds(tmp_path: Path, goal: str) -> None:
    changes: Changes = {"cargo": "echo cargo 1.80.0", "cc": None, "python3": None}
    result = run(tmp_path, changes, "make", goal)
    assert result.returncode != 0
    assert len(problems(result)) == 3, result.stderr
    # make prints the command of each build that it starts.
    assert result.stdout == ""
