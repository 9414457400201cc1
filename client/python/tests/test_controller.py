import asyncio
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import informerd
from cluster import PATIENCE, eventually, kubectl, new_namespace, running, sidecar
from informerd import aio

LIBRARY = Path(__file__).parent.parent


def readme_controller(folder: Path) -> str:
    readme = (folder / "README.md").read_text()
    return str(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0])


def test_both_readmes_show_the_same_controller() -> None:
    assert readme_controller(LIBRARY.parent.parent) == readme_controller(LIBRARY)


def test_the_readme_controller_works_and_stops_on_sigterm(
    address: str, cache: informerd.Client, monkeypatch: pytest.MonkeyPatch
) -> None:
    program = readme_controller(LIBRARY)
    assert len(program.splitlines()) <= 20
    namespace = new_namespace(team="web")

    def quota(**options: Any) -> informerd.Object | None:
        return cache.get_or_none("resourcequotas", "team", namespace=namespace, **options)

    monkeypatch.setenv("INFORMERD_ADDRESS", address)
    with running(sys.executable, "-c", program) as controller:
        first = eventually(quota)
        assert first["spec"]["hard"] == {"pods": "50"}
        kubectl("delete", "-n", namespace, "resourcequota", "team", "--wait=false")
        assert eventually(lambda: quota(gone_uid=first.uid)).uid != first.uid
        controller.send_signal(signal.SIGTERM)
        assert controller.wait(PATIENCE) == 0


def test_every_way_to_go_wrong_is_a_retry(cache: informerd.Client, shop: str) -> None:
    attempts: list[int] = []

    def reconcile(item: informerd.Item) -> Any:
        attempts.append(item.attempt)
        match item.attempt:
            case 1:
                sys.exit(1)
            case 2:
                raise OSError("not UTF-8: \udcff")
            case 3:
                return "not an outcome"
            case 4:
                item.deleted({"apiVersion": "v1", "kind": "Status", "metadata": {}})
        controller.stop()
        return None

    primary = informerd.Source("configmaps", namespace=shop)
    controller = informerd.Controller(cache, "wrong", reconcile, primary=primary)
    controller.run()
    assert attempts == [1, 2, 3, 4, 5]


def test_an_enqueued_key_reaches_the_handler(cache: informerd.Client, shop: str) -> None:
    absences: dict[str, str | None] = {}

    def reconcile(item: informerd.Item) -> None:
        absences[item.name] = item.absent
        if item.name == "a":
            cache.enqueue("outside", "b", namespace=shop)
        else:
            controller.stop()

    primary = informerd.Source("configmaps", namespace=shop)
    controller = informerd.Controller(cache, "outside", reconcile, primary=primary)
    controller.run()
    assert absences == {"a": None, "b": "NOT_FOUND"}


def test_a_handler_does_not_wait_for_a_sidecar_that_took_its_item_along(
    tmp_path: Path, shop: str
) -> None:
    started = threading.Event()
    failures: list[informerd.Error] = []

    def reconcile(item: informerd.Item) -> None:
        started.set()
        item.cancelled.wait(PATIENCE)
        controller.stop()
        try:
            cache.status()
        except informerd.Error as error:
            failures.append(error)

    with ThreadPoolExecutor() as pool, informerd.Client(f"unix://{tmp_path}/sock") as cache:
        primary = informerd.Source("configmaps", namespace=shop)
        controller = informerd.Controller(cache, "lost", reconcile, primary=primary)
        run = pool.submit(controller.run)
        with sidecar(tmp_path):
            assert started.wait(PATIENCE)
        run.result(PATIENCE)
    assert [type(error) for error in failures] == [informerd.CancelledError]


def test_asyncio_retries_a_stray_cancellation_and_passes_its_own_on(
    address: str, shop: str
) -> None:
    async def control() -> None:
        retried, ended = asyncio.Event(), asyncio.Event()

        async def reconcile(item: informerd.Item) -> None:
            if item.attempt == 1:
                raise asyncio.CancelledError
            retried.set()
            try:
                await asyncio.Future()
            finally:
                ended.set()

        async with aio.Client(address) as cache:
            primary = informerd.Source("configmaps", namespace=shop)
            run = asyncio.create_task(
                aio.Controller(cache, "stray", reconcile, primary=primary).run()
            )
            await retried.wait()
            run.cancel()
            with pytest.raises(asyncio.CancelledError):
                await run
            assert ended.is_set()

    asyncio.run(control())
