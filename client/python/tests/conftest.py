from collections.abc import Iterator

import pytest

import informerd
from cluster import create, new_namespace, sidecar


@pytest.fixture(scope="session")
def address(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with sidecar(tmp_path_factory.mktemp("shared")) as address:
        yield address


@pytest.fixture
def cache(address: str) -> Iterator[informerd.Client]:
    with informerd.Client(address) as client:
        yield client


@pytest.fixture(scope="session")
def shop() -> str:
    """A namespace with the ConfigMap `a`, which no test changes."""
    namespace = new_namespace()
    create("v1", "ConfigMap", {"namespace": namespace, "name": "a"}, data={"k": "v"})
    return namespace
