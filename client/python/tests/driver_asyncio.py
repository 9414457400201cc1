"""The conformance driver of the asyncio library."""

import asyncio

import informerd
import protocol
from informerd import aio
from protocol import Json, emit


async def control(client: aio.Client, join: Json) -> None:
    answers: dict[str, asyncio.Queue[Json]] = {}

    async def reconcile(item: informerd.Item) -> informerd.RequeueAfter | None:
        answer = answers[item.name] = asyncio.Queue()
        protocol.emit_item(item)
        while True:
            try:
                return protocol.finish(item, await answer.get())
            except asyncio.CancelledError:
                if not join.get("stubborn"):
                    emit(cancelled=item.name)
                    raise

    async def read_answers() -> None:
        while line := await asyncio.to_thread(protocol.read):
            if line["op"] == "stop":
                controller.stop()
                emit(stopping=True)
            else:
                answers[line["name"]].put_nowait(line)

    controller = aio.Controller(client, reconcile=reconcile, **protocol.definition(join))
    reader = asyncio.create_task(read_answers())
    try:
        await controller.run()
    finally:
        reader.cancel()
    emit(stopped=True)


async def run(client: aio.Client, op: str, request: Json) -> None:
    match op:
        case "get":
            protocol.emit_object(await client.get_or_none(**request))
        case "list":
            protocol.emit_list(await client.list(**request))
        case "get_by_index":
            protocol.emit_list(await client.get_by_index(**request))
        case "page":
            protocol.emit_page(await client.page(**request))
        case "count":
            protocol.emit_count(await client.count(**request))
        case "watch_count":
            async with client.watch_count(**request) as counts:
                async for count in counts:
                    protocol.emit_count(count)
        case "finalizer":
            protocol.emit_finalizer(request)
        case "watch":
            async with client.watch(**protocol.without(request, "reconnect")) as events:
                async for event in events:
                    protocol.emit_event(event)
        case "inform":
            async with aio.Informer(client, **protocol.informer_arguments(request)) as informer:
                await informer.wait_for_sync()
                protocol.emit_synced(informer.state)
                await informer.wait()
        case "control":
            await control(client, request)


async def main() -> None:
    async with aio.Client() as client:
        emit(ready=True)
        while command := await asyncio.to_thread(protocol.read):
            try:
                await run(client, command["op"], command["request"])
            except (informerd.Error, ValueError) as error:
                protocol.emit_error(error)


if __name__ == "__main__":
    asyncio.run(main())
