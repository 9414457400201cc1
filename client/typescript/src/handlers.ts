/** Runs a controller's handlers, and never two for one key, even across streams. */

import { inspect } from "node:util";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { InformerdError, TerminalError } from "./errors.js";
import type * as pb from "./gen/informerd/v1/queue_pb.js";
import { type Item, itemOf, type Write } from "./item.js";
import type { Logger } from "./log.js";
import type { KubernetesObject } from "./objects.js";
import { duration } from "./options.js";

const MAX_ERROR_LENGTH = 1024;
const TIMED_OUT = "the handler ran for longer than itemTimeoutMs";
const STILL_RUNNING = "an earlier handler for this key is still running";

/** A success. With `requeueAfterMs` the key comes again after that long at the latest. */
export type Outcome = { requeueAfterMs?: number } | void;

/** An exception is a retry with backoff, unless it is a `TerminalError`. */
export type Reconcile<T = KubernetesObject> = (item: Item<T>) => Outcome | Promise<Outcome>;

type Done = MessageInitShape<typeof pb.DoneSchema>;

interface Handler {
  item: pb.Item;
  controller: AbortController;
  ended: Promise<void>;
}

export class Handlers<T> {
  /** The handlers whose items came on the current stream, by the item's id. */
  #current = new Map<bigint, Handler>();
  /** The keys of all handlers that still run, those of earlier streams included. */
  readonly #busyKeys = new Set<string>();

  constructor(
    private readonly reconcile: Reconcile<T>,
    private readonly logger: Logger,
  ) {}

  /** How many items of the current stream have no outcome yet. */
  get inFlight(): number {
    return this.#current.size;
  }

  /** Starts a handler. Once it has ended, `report` gets its outcome, unless it was abandoned. */
  start(item: pb.Item, report: (done: Done) => void): void {
    const key = JSON.stringify([item.namespace, item.name]);
    if (this.#busyKeys.has(key)) {
      this.logger.error(`${failureOf(item)}: ${STILL_RUNNING}`);
      report({ id: item.id, error: STILL_RUNNING });
      return;
    }
    const controller = new AbortController();
    const ofStream = this.#current;
    // Deferred, so that a handler that stops the controller at once is already counted.
    const outcome = Promise.resolve().then(() => this.#run(item, controller.signal));
    const ended = outcome.then((done) => {
      this.#busyKeys.delete(key);
      ofStream.delete(item.id);
      if (ofStream !== this.#current) return;
      // Whatever a handler returns after its timeout, the item has failed and is tried again.
      const timedOut = controller.signal.aborted;
      report(timedOut ? { id: item.id, wrote: done.wrote, error: TIMED_OUT } : done);
    });
    this.#busyKeys.add(key);
    ofStream.set(item.id, { item, controller, ended });
  }

  /** Cancels the handler of an item that has overrun. The handler may have ended meanwhile. */
  timeOut(id: bigint): void {
    const handler = this.#current.get(id);
    if (!handler) return;
    this.logger.error(`${failureOf(handler.item)}: ${TIMED_OUT}`);
    handler.controller.abort(new InformerdError("DEADLINE_EXCEEDED", TIMED_OUT));
  }

  /** Cancels the handlers of a stream that has ended, and waits for them, for at most `limitMs`. */
  async abandon(limitMs: number | undefined): Promise<void> {
    const handlers = [...this.#current.values()];
    this.#current = new Map();
    const reason = new InformerdError("CANCELLED", "the item went back to the queue");
    for (const { controller } of handlers) controller.abort(reason);
    let timer: NodeJS.Timeout | undefined;
    const gaveUp = new Promise((resolve) => {
      if (limitMs !== undefined) timer = setTimeout(resolve, limitMs);
    });
    await Promise.race([gaveUp, Promise.all(handlers.map(({ ended }) => ended))]);
    clearTimeout(timer);
  }

  async #run(item: pb.Item, signal: AbortSignal): Promise<Done> {
    const wrote: Write[] = [];
    const { reconcile } = this;
    try {
      const outcome = await reconcile(itemOf(item, signal, wrote));
      return { id: item.id, wrote, requeueAfter: duration(outcome?.requeueAfterMs) };
    } catch (error) {
      if (!signal.aborted) this.logger.error(failureOf(item), error);
      const text = error instanceof Error ? String(error) : inspect(error);
      const terminal = error instanceof TerminalError;
      return { id: item.id, wrote, error: text.slice(0, MAX_ERROR_LENGTH), terminal };
    }
  }
}

function failureOf({ attempt, namespace, name }: pb.Item): string {
  return `informerd: attempt ${attempt} at ${namespace}/${name} failed`;
}
