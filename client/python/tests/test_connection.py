import asyncio
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import informerd
from cluster import PATIENCE, eventually, free_address, kubectl, new_namespace, sidecar
from informerd import aio


@pytest.mark.parametrize("address", ["http://localhost:7411", "localhost", "unix://relative"])
def test_a_malformed_address_is_refused(address: str) -> None:
    with pytest.raises(ValueError, match="neither host:port nor unix"):
        informerd.Client(address)


def test_a_token_is_refused_over_plaintext_tcp(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="plaintext"):
        informerd.Client("127.0.0.1:7411", token_file=tmp_path / "token")


def test_an_empty_ca_file_does_not_fall_back_to_the_system_roots(tmp_path: Path) -> None:
    (tmp_path / "ca").touch()
    with pytest.raises(ValueError, match="does not hold a PEM certificate"):
        informerd.Client("127.0.0.1:7411", ca_file=tmp_path / "ca")


def test_a_timeout_with_no_sidecar_names_the_address(tmp_path: Path) -> None:
    address = f"unix://{tmp_path}/sock"
    with informerd.Client(address) as cache, pytest.raises(informerd.UnavailableError) as failure:
        cache.status(timeout=1)
    assert address in str(failure.value)


def test_closing_ends_a_call_that_waits(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    with ThreadPoolExecutor() as pool:
        with informerd.Client(f"unix://{tmp_path}/sock") as cache:
            call = pool.submit(cache.status)
            eventually(lambda: "waiting for" in caplog.text)
        assert isinstance(call.exception(PATIENCE), informerd.CancelledError)


def test_closing_ends_a_watch(address: str, shop: str) -> None:
    with informerd.Client(address) as cache:
        events = cache.watch("configmaps", namespace=shop)
        assert [next(events).type, next(events).type] == ["ADDED", "SYNCED"]
    assert {event.type for event in events} <= {"BOOKMARK"}


def test_closing_ends_an_asyncio_watch_and_not_its_task(address: str, shop: str) -> None:
    async def watch() -> list[str]:
        seen: list[str] = []
        async with aio.Client(address) as cache:
            async for event in cache.watch("configmaps", namespace=shop):
                seen.append(event.type)
                if event.type == "SYNCED":
                    closing = asyncio.create_task(cache.close())
            await closing
        return seen

    assert asyncio.run(watch())[:2] == ["ADDED", "SYNCED"]


def issue_certificate(folder: Path) -> None:
    """Writes a new CA to ca.crt, and a server's key pair from it to tls.key and tls.crt."""
    new = "openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for rest in (
        "-subj /CN=ca -keyout ca.key -out ca.crt",
        "-subj /CN=informerd -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {rest}".split(), cwd=folder, check=True, capture_output=True)


def test_the_token_and_the_ca_are_read_again_as_they_rotate(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    namespace = new_namespace()
    for command in (
        "serviceaccount reader",
        "role reader --verb=get,list,watch --resource=configmaps",
        f"rolebinding reader --role=reader --serviceaccount={namespace}:reader",
    ):
        kubectl("-n", namespace, "create", *command.split())
    ca, token = tmp_path / "trusted.crt", tmp_path / "token"
    flags = ("--auth", "--tls-cert", tmp_path / "tls.crt", "--tls-key", tmp_path / "tls.key")
    issue_certificate(tmp_path)
    (tmp_path / "ca.crt").rename(ca)
    token.write_text("expired")

    with sidecar(tmp_path, *flags, listen=free_address()) as address:
        cache = informerd.Client(address, ca_file=ca, token_file=token)
        with pytest.raises(informerd.UnauthenticatedError):
            cache.list("configmaps", namespace=namespace)
        token.write_text(
            kubectl("-n", namespace, "create", "token", "reader", "--audience=informerd")
        )
        assert cache.list("configmaps", namespace=namespace) == []

    issue_certificate(tmp_path)
    with ThreadPoolExecutor() as pool, cache, sidecar(tmp_path, *flags, listen=address):
        with pytest.raises(informerd.UnavailableError):
            cache.list("configmaps", namespace=namespace, timeout=1)
        caplog.clear()
        waiting = pool.submit(cache.list, "configmaps", namespace=namespace)
        eventually(lambda: "waiting for" in caplog.text)
        (tmp_path / "ca.crt").rename(ca)
        assert waiting.result(PATIENCE) == []


def test_the_token_is_followed_only_while_a_stream_is_open(tmp_path: Path, shop: str) -> None:
    def threads() -> int:
        return sum(thread.name == "informerd-token" for thread in threading.enumerate())

    async def with_asyncio(address: str) -> None:
        async with aio.Client(address, token_file=token) as cache:
            async with cache.watch("configmaps", namespace=shop) as events:
                await anext(events)
                (task,) = (t for t in asyncio.all_tasks() if t.get_name() == "informerd-token")
            await asyncio.wait([task], timeout=PATIENCE)
            assert task.cancelled()

    token = tmp_path / "token"
    token.write_text("any")
    with sidecar(tmp_path, listen=f"unix://{tmp_path}/sock") as address:
        with informerd.Client(address, token_file=token) as cache:
            closed = cache.watch("configmaps", namespace=shop)
            left_open = cache.watch("configmaps", namespace=shop)
            with closed:
                assert next(closed).type == next(left_open).type == "ADDED"
                eventually(lambda: threads() == 1)
        eventually(lambda: threads() == 0)
        asyncio.run(with_asyncio(address))
