/** The controller loop: it joins a queue, serves the stream, and joins again when that is lost. */

import { randomUUID } from "node:crypto";
import { expressionWarning } from "./confirm.js";
import type { Call, Connection } from "./connection.js";
import { errorOf, InformerdError } from "./errors.js";
import * as pb from "./gen/informerd/v1/queue_pb.js";
import { Handlers, type Reconcile } from "./handlers.js";
import { type Definition, joinOf, refusalOfOldServer } from "./join.js";
import { Retry } from "./retry.js";

/** How long a controller that has closed its side waits for the sidecar to end the stream. */
const FLUSH_MS = 5_000;
/** How long a controller with `itemTimeoutMs` waits for the handlers of a stream that has ended. */
const GRACE_MS = 5_000;

export interface ControllerOptions extends Definition {
  /** Stops cleanly: no new item starts, and those in flight are finished and reported. */
  signal?: AbortSignal;
  /**
   * With `singleActive` or a `lease`, it gets true before this worker's first item, and false as
   * soon as the worker no longer leads. It is not awaited. If it fails, that is logged.
   */
  onLeading?: (leading: boolean) => unknown;
}

export async function runController<T>(
  connection: Connection,
  options: ControllerOptions,
  reconcile: Reconcile<T>,
): Promise<void> {
  const { logger } = connection;
  const { signal: stop } = options;
  const join = joinOf(options, randomUUID());
  const what = `queue ${options.queue}`;
  const retry = new Retry(connection, what, stop);
  const warn = expressionWarning(logger, what);
  const handlers = new Handlers(reconcile, logger);
  const elected = Boolean(options.singleActive || options.lease);
  const over = () => stop?.aborted || connection.closed;
  let leading = false;

  async function setLeading(now: boolean): Promise<void> {
    if (!elected || leading === now) return;
    leading = now;
    logger.warn(`informerd: ${what}: ${now ? "started" : "stopped"} leading`);
    try {
      await options.onLeading?.(now);
    } catch (error) {
      logger.error(`informerd: ${what}: onLeading failed`, error);
    }
  }

  /** Serves one stream, and returns what ended it. */
  async function serve(
    call: Call<typeof pb.WorkRequestSchema, typeof pb.WorkResponseSchema>,
  ): Promise<InformerdError> {
    let joined = false;
    let refusal: InformerdError | undefined;
    let flush: NodeJS.Timeout | undefined;
    const leaving = () => stop?.aborted || refusal;
    // The stream is half-closed and read to its end, so that the sidecar can tell this from a crash.
    const leaveIfIdle = () => {
      if (!leaving() || handlers.inFlight > 0 || flush) return;
      flush = setTimeout(() => call.cancel(), FLUSH_MS);
      // The program hears of it first, because the next worker leads as soon as this one leaves.
      void setLeading(false);
      call.end();
    };
    stop?.addEventListener("abort", leaveIfIdle);
    try {
      for await (const response of call.responses) {
        retry.accepted();
        if (!joined) refusal = refusalOfOldServer(options, response.accepted);
        joined = true;
        warn(response.expressionError);
        leaveIfIdle();
        for (const id of response.cancel) handlers.timeOut(id);
        if (leaving()) continue;
        // An older sidecar never says `leading`, but sends items only while it holds the lease.
        if (response.leading || response.items.length > 0) void setLeading(true);
        for (const item of response.items) {
          if (leaving()) break;
          handlers.start(item, (done) => {
            call.send({ message: { case: "done", value: done } });
            leaveIfIdle();
          });
        }
      }
      return refusal ?? new InformerdError("UNAVAILABLE", "the stream ended");
    } catch (thrown) {
      return refusal ?? errorOf(thrown);
    } finally {
      stop?.removeEventListener("abort", leaveIfIdle);
      clearTimeout(flush);
      const ended = handlers.abandon(options.itemTimeoutMs ? GRACE_MS : undefined);
      void setLeading(false);
      await ended;
    }
  }

  while (!over()) {
    const call = connection.call(pb.Queue.method.work, { message: { case: "join", value: join } });
    const error = await serve(call);
    if (!over()) await retry.afterStream(error);
  }
}
