import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent

USE = """
import importlib.resources, sys
import informerd, informerd.aio
assert informerd.__file__.startswith(sys.prefix)
assert importlib.resources.files("informerd").joinpath("py.typed").is_file()
with informerd.Client(sys.argv[1]) as cache:
    assert cache.get_or_none("configmaps", "missing", namespace=sys.argv[2]) is None
    print(cache.get("configmaps", "a", namespace=sys.argv[2])["data"]["k"])
"""


def uv(*args: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *args], check=True)


@pytest.mark.parametrize("source", ["folder", "wheel with the oldest dependencies"])
def test_it_installs_and_works(source: str, tmp_path: Path, address: str, shop: str) -> None:
    wanted: list[str | Path] = [FOLDER, "--constraints", FOLDER / "requirements-dev.txt"]
    if source != "folder":
        uv("build", "--out-dir", tmp_path, FOLDER)  # The wheel is built from the sdist.
        needs = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]["dependencies"]
        wanted = [*tmp_path.glob("*.whl"), *(need.replace(">=", "==") for need in needs)]
    python = tmp_path / "env/bin/python"
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", python, *wanted)
    assert subprocess.check_output([python, "-c", USE, address, shop], cwd=tmp_path) == b"v\n"
