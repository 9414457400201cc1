/**
 * Joins successive Watch streams into one sequence of events that obeys the contract. A stream that
 * has to start afresh after events were delivered is announced with a RESET.
 */

import { checkConfirmed, expressionWarning } from "./confirm.js";
import type { Connection } from "./connection.js";
import { errorOf, InformerdError } from "./errors.js";
import * as pb from "./gen/informerd/v1/cache_pb.js";
import { CachedObject, type KubernetesObject, type State, stateOf } from "./objects.js";
import { duration, fieldsOf, strings, type WatchOptions } from "./options.js";
import { Retry } from "./retry.js";

export type DeleteReason = "OBSERVED" | "INFERRED" | "LEFT_SELECTOR" | "LEFT_SCOPE";

/** One step of a watch. A BOOKMARK brings only a newer `state` or `resumeToken`. */
export type WatchEvent<T = KubernetesObject> = {
  state: State;
  /** The previous version, with `withOld`. */
  oldObject?: CachedObject<T>;
  /** If set, a watch with this token goes on right after this event. */
  resumeToken?: string;
} & (
  | { type: "ADDED" | "MODIFIED" | "RESYNC"; object: CachedObject<T>; deleteReason?: undefined }
  | { type: "DELETED"; object: CachedObject<T>; deleteReason: DeleteReason }
  | { type: "SYNCED" | "RESET" | "BOOKMARK"; object?: undefined; deleteReason?: undefined }
);

/**
 * @param onLost is awaited for each stream that is lost. With it, the watch also waits out a sidecar
 *   that refuses its first stream as unavailable.
 */
export async function* watch<T>(
  connection: Connection,
  resource: string,
  options: WatchOptions,
  onLost?: () => Promise<void>,
): AsyncGenerator<WatchEvent<T>, void> {
  const { signal } = options;
  const request = {
    ...fieldsOf(resource, options),
    changed: strings(options.changed),
    resyncPeriod: duration(options.resyncPeriodMs),
  };
  const retry = new Retry(connection, `watch of ${resource}`, signal);
  const warn = expressionWarning(connection.logger, `watch of ${resource}`);
  let started = false;
  let delivered = false;
  let stale = false;
  while (!connection.closed) {
    let owesReset = delivered && !request.resumeToken;
    let awaitsConfirmation = true;
    let error = new InformerdError("UNAVAILABLE", "the stream ended");
    const call = connection.call(pb.Cache.method.watch, request, { signal });
    try {
      for await (const { events, resumeToken, state: rawState } of call.responses) {
        const state = stateOf(rawState);
        if (awaitsConfirmation) checkConfirmed(request, state);
        awaitsConfirmation = false;
        retry.accepted();
        started = true;
        warn(state.expressions?.firstError);
        if (state.stale && !stale) {
          connection.logger.warn(`informerd: watch of ${resource} is stale: ${state.message}`);
        }
        stale = state.stale;
        const batch = events.filter(isKnown).map((event) => eventOf<T>(event, state));
        if (owesReset) batch.unshift({ type: "RESET", state });
        owesReset = false;
        for (const event of batch) {
          if (event.type === "RESET") request.resumeToken = "";
          // The start is over. A later stream must be able to open while the apiserver is away.
          if (event.type === "SYNCED") request.consistent = false;
          request.skipInitial = false;
          delivered = true;
        }
        if (batch.length === 0) batch.push({ type: "BOOKMARK", state });
        const last = batch.at(-1);
        if (last && resumeToken) request.resumeToken = last.resumeToken = resumeToken;
        for (const event of batch) {
          signal?.throwIfAborted();
          yield event;
        }
      }
    } catch (thrown) {
      signal?.throwIfAborted();
      error = errorOf(thrown);
    }
    if (connection.closed) return;
    await onLost?.();
    // This is how a caller learns that a condition on freshness, such as `consistent`, was not met.
    const unavailable = error.code === "UNAVAILABLE" && error.reason;
    if (unavailable && !started && !onLost) throw error;
    await retry.afterStream(error);
  }
}

function isKnown({ type }: pb.Event): boolean {
  return type !== pb.Event_Type.TYPE_UNSPECIFIED && type in pb.Event_Type;
}

function deleteReasonOf({ type, deleteReason }: pb.Event): DeleteReason | undefined {
  if (type !== pb.Event_Type.DELETED) return undefined;
  const name = deleteReason ? pb.Event_DeleteReason[deleteReason] : undefined;
  // LEFT_SCOPE stands for an unknown reason, since it does not say whether the object exists.
  return (name ?? "LEFT_SCOPE") as DeleteReason;
}

function eventOf<T>(raw: pb.Event, state: State): WatchEvent<T> {
  return {
    type: pb.Event_Type[raw.type],
    state,
    object: raw.object && new CachedObject(raw.object),
    oldObject: raw.oldObject && new CachedObject(raw.oldObject),
    deleteReason: deleteReasonOf(raw),
  } as WatchEvent<T>;
}
