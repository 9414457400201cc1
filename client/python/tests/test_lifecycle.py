"""Timeouts and leadership, where they go beyond the conformance suite."""

import asyncio
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import informerd
from cluster import PATIENCE, running, sidecar
from informerd import aio

HANGS = """
import sys, threading, informerd

def reconcile(item):
    print("started", flush=True)
    threading.Event().wait()

primary = informerd.Source("configmaps", namespace=sys.argv[2])
cache = informerd.Client(sys.argv[1])
informerd.Controller(cache, "hangs", reconcile, primary=primary, item_timeout=0.1).run()
"""


def test_a_hung_thread_does_not_keep_the_process_from_ending(address: str, shop: str) -> None:
    with running(sys.executable, "-c", HANGS, address, shop, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        assert process.stdout.readline() == b"started\n"
        process.terminate()
        assert process.wait(PATIENCE) == 0


def test_an_item_that_overran_is_retried_whatever_its_handler_says(
    cache: informerd.Client, shop: str, caplog: pytest.LogCaptureFixture
) -> None:
    attempts: list[int] = []

    def reconcile(item: informerd.Item) -> informerd.RequeueAfter:
        attempts.append(item.attempt)
        if item.attempt == 3:
            controller.stop()
        else:
            item.cancelled.wait(PATIENCE)
        if item.attempt == 1:
            raise informerd.TerminalError
        return informerd.RequeueAfter(3600)

    primary = informerd.Source("configmaps", namespace=shop)
    controller = informerd.Controller(cache, "late", reconcile, primary=primary, item_timeout=0.2)
    controller.run()
    assert attempts == [1, 2, 3]
    assert f"attempt 1 at <Item {shop}/a> overran item_timeout" in caplog.text


def test_the_end_of_the_lead_is_told_while_a_handler_still_runs(tmp_path: Path, shop: str) -> None:
    started, deposed, release = threading.Event(), threading.Event(), threading.Event()

    def reconcile(_: informerd.Item) -> None:
        started.set()
        release.wait()

    with ThreadPoolExecutor() as pool, informerd.Client(f"unix://{tmp_path}/sock") as cache:
        controller = informerd.Controller(
            cache,
            "deposed",
            reconcile,
            primary=informerd.Source("configmaps", namespace=shop),
            single_active=True,
            on_leading=lambda leading: None if leading else deposed.set(),
        )
        run = pool.submit(controller.run)
        try:
            with sidecar(tmp_path):
                assert started.wait(PATIENCE)
            assert deposed.wait(PATIENCE)
        finally:
            controller.stop()
            release.set()
        run.result(PATIENCE)


def test_leadership_is_logged_and_a_failing_callback_stops_nothing(
    cache: informerd.Client, shop: str, caplog: pytest.LogCaptureFixture
) -> None:
    caplog.set_level(logging.INFO, "informerd")
    controller: informerd.Controller = informerd.Controller(
        cache,
        "leads",
        lambda _: controller.stop(),
        primary=informerd.Source("configmaps", namespace=shop),
        single_active=True,
        on_leading=lambda _: 1 / 0,
    )
    controller.run()
    assert caplog.messages == [
        "queue leads: started leading",
        "queue leads: on_leading failed",
        "queue leads: stopped leading",
        "queue leads: on_leading failed",
    ]


def test_asyncio_awaits_on_leading_around_the_items(address: str, shop: str) -> None:
    seen: list[str] = []

    async def control() -> None:
        async def on_leading(leading: bool) -> None:
            (queue,) = (q for q in (await cache.status()).queues if q.name == "awaits")
            seen.append(f"leading {leading} with {queue.workers} worker")

        async def reconcile(item: informerd.Item) -> None:
            seen.append(item.name)
            controller.stop()

        async with aio.Client(address) as cache:
            primary = informerd.Source("configmaps", namespace=shop)
            controller = aio.Controller(
                cache,
                "awaits",
                reconcile,
                primary=primary,
                single_active=True,
                on_leading=on_leading,
            )
            await controller.run()

    asyncio.run(control())
    assert seen == ["leading True with 1 worker", "a", "leading False with 1 worker"]
