import asyncio
from pathlib import Path

import pytest

import informerd
from cluster import PATIENCE, create, eventually, kubectl, new_namespace, sidecar
from informerd import aio
from informerd.v1.cache_pb2 import Event, WatchResponse
from informerd.v1.object_pb2 import Object


def test_skip_initial_still_learns_of_a_delete_while_the_sidecar_was_down(tmp_path: Path) -> None:
    namespace = new_namespace()
    for name in ("kept", "gone"):
        create("v1", "ConfigMap", {"namespace": namespace, "name": name})
    seen: list[tuple[str, str]] = []
    with (
        informerd.Client(f"unix://{tmp_path}/sock") as cache,
        informerd.Informer(
            cache,
            "configmaps",
            namespace=namespace,
            skip_initial=True,
            on_add=lambda new: seen.append((new.name, "added")),
            on_delete=lambda old, reason: seen.append((old.name, reason)),
        ) as informer,
    ):
        with sidecar(tmp_path):
            informer.wait_for_sync(PATIENCE)
            assert informer.state is not None
        eventually(lambda: informer.state is None)
        kubectl("delete", "-n", namespace, "configmap", "gone")
        with sidecar(tmp_path):
            assert eventually(lambda: seen) == [("gone", "INFERRED")]


def test_an_object_of_a_namespace_that_is_left_out_may_still_exist(
    tmp_path: Path, shop: str
) -> None:
    config = tmp_path / "config.yaml"
    config.write_text("caches: [{resource: configmaps, namespaces: [default]}]")
    seen: list[tuple[str, str]] = []
    with (
        informerd.Client(f"unix://{tmp_path}/sock") as cache,
        informerd.Informer(
            cache,
            "configmaps",
            namespace=shop,
            cached_scope=True,
            on_delete=lambda old, reason: seen.append((old.name, reason)),
        ) as informer,
    ):
        with sidecar(tmp_path):
            informer.wait_for_sync(PATIENCE)
        with sidecar(tmp_path, "--config", config):
            assert eventually(lambda: seen) == [("a", "LEFT_SCOPE")]


def remember(informer: informerd.Informer | aio.Informer, namespace: str, *names: str) -> None:
    """Plays the start of a snapshot, whose objects the first real one will show to be gone."""
    events = [Event(type="ADDED", object=Object(namespace=namespace, name=name)) for name in names]
    for event in informer._cursor.events(WatchResponse(events=events)):
        informer._calls(event)


def test_a_stop_holds_back_the_remaining_deletes(cache: informerd.Client, shop: str) -> None:
    seen: list[str] = []

    def deleted(old: informerd.Object, _: informerd.DeleteReason) -> None:
        seen.append(old.name)
        informer.stop()

    informer = informerd.Informer(cache, "configmaps", namespace=shop, on_delete=deleted)
    remember(informer, shop, "b", "c")
    with informer, pytest.raises(informerd.CancelledError):
        informer.wait_for_sync(PATIENCE)
    assert seen == ["b"]


def test_an_asyncio_stop_holds_back_the_remaining_deletes(address: str, shop: str) -> None:
    seen: list[str] = []

    async def inform() -> None:
        def deleted(old: informerd.Object, _: informerd.DeleteReason) -> None:
            seen.append(old.name)
            informer.stop()

        async with aio.Client(address) as cache:
            informer = aio.Informer(cache, "configmaps", namespace=shop, on_delete=deleted)
            remember(informer, shop, "b", "c")
            async with informer:
                await informer.wait()

    asyncio.run(inform())
    assert seen == ["b"]


def test_a_snapshot_cut_short_is_replaced_by_the_next(cache: informerd.Client, shop: str) -> None:
    seen: list[str] = []
    informer = informerd.Informer(
        cache,
        "configmaps",
        namespace=shop,
        on_add=lambda new: seen.append(f"+{new.name}"),
        on_delete=lambda old, _: seen.append(f"-{old.name}"),
    )
    # No real stream can be made to break at just this point, so its first half is played here.
    half = WatchResponse(events=[Event(type="ADDED", object=Object(namespace=shop, name="b"))])
    for event in informer._cursor.events(half):
        for call in informer._calls(event):
            call()
    with informer:
        informer.wait_for_sync(PATIENCE)
    assert seen == ["+b", "+a", "-b"]


def test_a_failing_handler_is_logged_and_resyncs_go_on(
    cache: informerd.Client, shop: str, caplog: pytest.LogCaptureFixture
) -> None:
    replayed: list[bool] = []
    with informerd.Informer(
        cache,
        "configmaps",
        namespace=shop,
        resync_period=1,
        on_add=lambda new: new["no such field"],
        on_update=lambda old, new: replayed.append(old is new),
    ):
        assert eventually(lambda: replayed)[0]
    assert "KeyError: 'no such field'" in caplog.text


def test_waiting_outside_the_with_block_says_so(cache: informerd.Client) -> None:
    with pytest.raises(RuntimeError, match="has not started"):
        informerd.Informer(cache, "configmaps").wait_for_sync()


def test_a_refusal_reaches_whoever_waits_for_the_sync(cache: informerd.Client) -> None:
    with (
        informerd.Informer(cache, "configmaps", label_selector="a b") as informer,
        pytest.raises(informerd.InvalidArgumentError),
    ):
        informer.wait_for_sync(PATIENCE)


def test_a_refusal_that_nobody_waited_for_is_raised_at_the_end(
    cache: informerd.Client, caplog: pytest.LogCaptureFixture
) -> None:
    with (
        pytest.raises(informerd.InvalidArgumentError),
        informerd.Informer(cache, "configmaps", label_selector="a b"),
    ):
        eventually(lambda: "ended" in caplog.text)


def test_asyncio_handlers_are_awaited_before_the_sync(address: str, shop: str) -> None:
    seen: list[str] = []

    async def inform() -> None:
        async def added(new: informerd.Object) -> None:
            seen.append((await cache.get("configmaps", new.name, namespace=shop))["data"]["k"])

        async with (
            aio.Client(address) as cache,
            aio.Informer(cache, "configmaps", namespace=shop, on_add=added) as informer,
        ):
            await informer.wait_for_sync()
            assert seen == ["v"]

    asyncio.run(inform())


def test_asyncio_logs_a_stray_cancellation_and_passes_its_own_on(
    address: str, shop: str, caplog: pytest.LogCaptureFixture
) -> None:
    async def inform() -> None:
        resynced = asyncio.Event()

        async def added(_: informerd.Object) -> None:
            raise asyncio.CancelledError

        async def updated(*_: informerd.Object) -> None:
            resynced.set()
            await asyncio.Future()

        async with (
            aio.Client(address) as cache,
            aio.Informer(
                cache,
                "configmaps",
                namespace=shop,
                resync_period=1,
                on_add=added,
                on_update=updated,
            ) as informer,
        ):
            await informer.wait_for_sync()
            await resynced.wait()
            raise LookupError

    with pytest.raises(LookupError):
        asyncio.run(inform())
    assert caplog.text.count("a handler of the informer") == 1
