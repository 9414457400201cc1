"""Installs a conda-forge package and its dependencies into a folder, without conda.

tests/tools.sh runs this with py-rattler on PYTHONPATH.
"""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", help="the package and its version, such as etcd==3.4.16")
    parser.add_argument("prefix", type=Path, help="the folder to install into")
    parser.add_argument("cache", type=Path, help="the folder that keeps downloads")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.spec, arguments.prefix, arguments.cache))
    # py-rattler's threads outlive the call, and can crash an interpreter that is shutting down
    # (PyO3/pyo3-async-runtimes#40). Every file is written by now, so skip the shutdown.
    os._exit(0)
