/** The controller loop. No handler outlives the stream that its item came on. */

import { inspect } from "node:util";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Connection } from "./connection.js";
import { errorOf, InformerdError, TerminalError } from "./errors.js";
import * as pb from "./gen/informerd/v1/queue_pb.js";
import { type Item, itemOf, type Write } from "./item.js";
import { type Definition, joinOf } from "./join.js";
import type { KubernetesObject } from "./objects.js";
import { duration } from "./options.js";
import { Retry } from "./retry.js";

/** How long a stopping controller waits for the sidecar to take its last outcomes. */
const FLUSH_MS = 5_000;
const MAX_ERROR_LENGTH = 1024;

export interface ControllerOptions extends Definition {
  /** Stops cleanly: no new item starts, and those in flight are finished and reported. */
  signal?: AbortSignal;
}

/** A success. With `requeueAfterMs` the key comes again after that long at the latest. */
export type Outcome = { requeueAfterMs?: number } | void;

/** An exception is a retry with backoff, unless it is a `TerminalError`. */
export type Reconcile<T = KubernetesObject> = (item: Item<T>) => Outcome | Promise<Outcome>;

export async function runController<T>(
  connection: Connection,
  options: ControllerOptions,
  reconcile: Reconcile<T>,
): Promise<void> {
  const { signal: stop } = options;
  const join = joinOf(options);
  const retry = new Retry(connection, `queue ${options.queue}`, stop);
  const over = () => stop?.aborted || connection.closed;

  async function handle(raw: pb.Item, signal: AbortSignal) {
    const wrote: Write[] = [];
    const done: MessageInitShape<typeof pb.DoneSchema> = { id: raw.id, wrote };
    try {
      const outcome = await reconcile(itemOf(raw, signal, wrote));
      done.requeueAfter = duration(outcome?.requeueAfterMs);
    } catch (error) {
      const what = `attempt ${raw.attempt} at ${raw.namespace}/${raw.name}`;
      if (!signal.aborted) connection.logger.error(`informerd: ${what} failed`, error);
      const text = error instanceof Error ? String(error) : inspect(error);
      done.error = text.slice(0, MAX_ERROR_LENGTH);
      done.terminal = error instanceof TerminalError;
    }
    return done;
  }

  /** Serves one stream, and returns what ended it. */
  async function session(): Promise<InformerdError> {
    const call = connection.call(pb.Queue.method.work, { message: { case: "join", value: join } });
    const running = new Map<AbortController, Promise<void>>();
    let flush: NodeJS.Timeout | undefined;
    const leaveIfStopped = () => {
      if (!stop?.aborted || running.size > 0) return;
      call.end();
      flush ??= setTimeout(() => call.cancel(), FLUSH_MS);
    };
    stop?.addEventListener("abort", leaveIfStopped);
    try {
      for await (const { items } of call.responses) {
        retry.accepted();
        for (const raw of items) {
          if (stop?.aborted) break;
          const taken = new AbortController();
          // Deferred, so that a handler that stops the controller at once is already counted.
          const outcome = Promise.resolve().then(() => handle(raw, taken.signal));
          const reported = outcome.then((value) => {
            running.delete(taken);
            if (taken.signal.aborted) return;
            call.send({ message: { case: "done", value } });
            leaveIfStopped();
          });
          running.set(taken, reported);
        }
      }
      return new InformerdError("UNAVAILABLE", "the stream ended");
    } catch (thrown) {
      return errorOf(thrown);
    } finally {
      stop?.removeEventListener("abort", leaveIfStopped);
      clearTimeout(flush);
      const reason = new InformerdError("CANCELLED", "the item went back to the queue");
      for (const taken of running.keys()) taken.abort(reason);
      await Promise.all(running.values());
    }
  }

  while (!over()) {
    const error = await session();
    if (!over()) await retry.afterStream(error);
  }
}
