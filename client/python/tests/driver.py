"""The conformance driver of the blocking library."""

import threading
from queue import Empty, SimpleQueue

import informerd
import protocol
from protocol import Json, emit


def control(client: informerd.Client, join: Json) -> None:
    answers: dict[str, SimpleQueue[Json]] = {}

    def reconcile(item: informerd.Item) -> informerd.RequeueAfter | None:
        answer = answers[item.name] = SimpleQueue()
        protocol.emit_item(item)
        while join.get("stubborn") or not item.cancelled.is_set():
            try:
                return protocol.finish(item, answer.get(timeout=0.05))
            except Empty:
                continue
        emit(cancelled=item.name)
        return None

    def read_answers() -> None:
        while line := protocol.read():
            if line["op"] == "stop":
                controller.stop()
                emit(stopping=True)
            else:
                answers[line["name"]].put(line)

    controller = informerd.Controller(client, reconcile=reconcile, **protocol.definition(join))
    threading.Thread(target=read_answers, daemon=True).start()
    controller.run()
    emit(stopped=True)


def run(client: informerd.Client, op: str, request: Json) -> None:
    match op:
        case "get":
            protocol.emit_object(client.get_or_none(**request))
        case "list":
            protocol.emit_list(client.list(**request))
        case "get_by_index":
            protocol.emit_list(client.get_by_index(**request))
        case "page":
            protocol.emit_page(client.page(**request))
        case "count":
            protocol.emit_count(client.count(**request))
        case "watch_count":
            with client.watch_count(**request) as counts:
                for count in counts:
                    protocol.emit_count(count)
        case "finalizer":
            protocol.emit_finalizer(request)
        case "watch":
            with client.watch(**protocol.without(request, "reconnect")) as events:
                for event in events:
                    protocol.emit_event(event)
        case "inform":
            with informerd.Informer(client, **protocol.informer_arguments(request)) as informer:
                informer.wait_for_sync()
                protocol.emit_synced(informer.state)
                informer.wait()
        case "control":
            control(client, request)


def main() -> None:
    with informerd.Client() as client:
        emit(ready=True)
        while command := protocol.read():
            try:
                run(client, command["op"], command["request"])
            except (informerd.Error, ValueError) as error:
                protocol.emit_error(error)


if __name__ == "__main__":
    main()
