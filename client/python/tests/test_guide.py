"""Runs the code in docs/guide.md. The first line of each block there is a comment that names it."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

import informerd
from cluster import PATIENCE, create, eventually, kubectl, running, sidecar

GUIDE = (Path(__file__).parents[3] / "docs/guide.md").read_text()


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """Has a file for each block of Python or YAML."""
    for block in re.findall(r"```(?:python|yaml)\n(.*?)```", GUIDE, re.DOTALL):
        heading, _, code = block.partition("\n")
        assert heading.startswith("# "), f"this block has no name, so no test runs it: {heading}"
        (tmp_path / heading.removeprefix("# ")).write_text(code)
    return tmp_path


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


@contextmanager
def program(folder: Path, address: str, output: Path) -> Iterator[subprocess.Popen[bytes]]:
    env = os.environ | {"INFORMERD_ADDRESS": address}
    with (
        output.open("w") as stdout,
        running(sys.executable, folder / "main.py", env=env, stdout=stdout) as process,
    ):
        yield process
        process.terminate()
        assert process.wait(PATIENCE) == 0


def test_the_tests_pass_with_no_cluster(folder: Path) -> None:
    binaries = Path(os.environ["INFORMERD_BIN"]).parent
    env = {"PATH": str(binaries), "HOME": str(folder)}
    command = [sys.executable, "-m", "pytest", "-q", "test_unit.py", "test_files.py"]
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_controller_at_each_step(
    folder: Path, address: str, cache: informerd.Client, monkeypatch: pytest.MonkeyPatch
) -> None:
    def prices(namespace: str) -> dict[str, Any]:
        found = cache.get_or_none("configmaps", "prices", namespace=namespace)
        return found.body if found else {}

    def set_price(price: str) -> None:
        patch = f'{{"data": {{"tea": "{price}"}}}}'
        kubectl("-n", "shop", "patch", "configmap/prices", "-p", patch)

    def copy_has(price: str) -> bool:
        return prices("backups").get("data") == {"tea": price}

    for namespace in ("shop", "backups"):
        create("v1", "Namespace", {"name": namespace})
    old_output, new_output = folder / "old.out", folder / "new.out"

    # A first controller makes a copy, follows the original, and repairs the copy.
    with program(folder, address, old_output):
        create("v1", "ConfigMap", {"namespace": "shop", "name": "prices"}, data={"tea": "3"})
        eventually(lambda: copy_has("3"))
        set_price("4")
        eventually(lambda: copy_has("4"))
        uid = prices("backups")["metadata"]["uid"]
        kubectl("-n", "backups", "delete", "configmap/prices", "--wait=false")
        eventually(lambda: cache.get_or_none("cm", "prices", namespace="backups", gone_uid=uid))

    # The next version adds its finalizer to the object that exists, and hands over across sidecars.
    edit(folder / "main.py", "from mirror import", "from cleanup import")
    edit(folder / "main.py", ").run()", (folder / "arguments").read_text() + ").run()")
    level, pattern = re.findall(r"RUST_LOG=(\S+) .* grep '(.+)'", GUIDE)[0]
    monkeypatch.setenv("RUST_LOG", level)
    with sidecar(folder) as second_address, program(folder, address, old_output) as old:
        eventually(lambda: prices("shop")["metadata"].get("finalizers"))
        with program(folder, second_address, new_output), informerd.Client(second_address) as other:
            eventually(lambda: [queue for queue in other.status().queues if queue.workers])
            assert new_output.read_text() == ""
            old.terminate()
            assert old.wait(PATIENCE) == 0
            assert old_output.read_text() == "leading: True\nleading: False\n"
            set_price("5")
            eventually(lambda: copy_has("5"))
            assert new_output.read_text() == "leading: True\n"

            # The commands for debugging show the queue and the key.
            arguments = re.findall(r"^informerctl (.*)", GUIDE, re.MULTILINE)[0].split()
            monkeypatch.setenv("INFORMERD_ADDRESS", second_address)
            shown = subprocess.check_output([os.environ["INFORMERCTL_BIN"], *arguments], text=True)
            assert "watches[0]" in shown
            assert pattern in (folder / "sidecar.log").read_text()

            kubectl("-n", "shop", "delete", "configmap/prices", "--wait=false")
            eventually(lambda: prices("shop") == {} == prices("backups"))
