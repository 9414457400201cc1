/** Counts, and the loop that joins successive WatchCount streams into one sequence of them. */

import { isDeepStrictEqual } from "node:util";
import { expressionWarning, orTooOld } from "./confirm.js";
import type { Connection } from "./connection.js";
import { errorOf, InformerdError } from "./errors.js";
import { type CountResponse, Query, type WatchCountResponse } from "./gen/informerd/v1/query_pb.js";
import { type State, stateOf } from "./objects.js";
import { type CountOptions, fieldsOf, indexText } from "./options.js";
import { isTransient, Retry } from "./retry.js";

/** How many objects match, at one moment of the cache. */
export interface Count {
  total: number;
  /** The count for each value, in the values' order. A live count may put a new group last. */
  groups: Map<string, number>;
  /** With `groupBy`, the objects that have no value, and so are in no group. */
  ungrouped: number;
  /**
   * The count may be out of date: the sidecar has lost the apiserver, or a live count has lost the
   * sidecar.
   */
  stale: boolean;
  state: State;
}

export function countRequest(resource: string, options: CountOptions) {
  return { ...fieldsOf(resource, options), groupBy: indexText(options.groupBy ?? "") };
}

/** Takes the reply's groups as changes to the `earlier` ones. A count of 0 ends a group. */
export function countOf(reply: CountResponse | WatchCountResponse, earlier?: Count): Count {
  const groups = new Map(earlier?.groups);
  for (const { value, count } of reply.groups) {
    if (count > 0) groups.set(value, Number(count));
    else groups.delete(value);
  }
  const state = stateOf(reply.state);
  const total = Number(reply.total);
  return { total, groups, ungrouped: Number(reply.ungrouped), stale: state.stale, state };
}

function meaning({ total, groups, ungrouped, stale, state }: Count): unknown[] {
  return [total, groups, ungrouped, stale, state.missingNamespaces];
}

export async function* watchCount(
  connection: Connection,
  resource: string,
  options: CountOptions,
): AsyncGenerator<Count, void> {
  const { signal } = options;
  const request = countRequest(resource, options);
  const what = `live count of ${resource}`;
  const retry = new Retry(connection, what, signal);
  const warn = expressionWarning(connection.logger, what);
  let latest: Count | undefined;

  function* news(count: Count): Generator<Count> {
    const previous = latest;
    latest = count;
    if (previous && isDeepStrictEqual(meaning(previous), meaning(count))) return;
    // The caller may change its groups, and the next message builds on ours.
    yield { ...count, groups: new Map(count.groups) };
  }

  while (!connection.closed) {
    let error = new InformerdError("UNAVAILABLE", "the stream ended");
    const call = connection.call(Query.method.watchCount, request, { signal });
    try {
      for await (const response of call.responses) {
        signal?.throwIfAborted();
        retry.accepted();
        // The start is over. A later stream must be able to open while the apiserver is away.
        request.consistent = false;
        const count = countOf(response, response.complete ? undefined : latest);
        warn(count.state.expressions?.firstError);
        yield* news(count);
      }
    } catch (thrown) {
      signal?.throwIfAborted();
      error = errorOf(thrown);
    }
    if (connection.closed) return;
    if (!isTransient(error)) throw orTooOld(error, "counts");
    if (latest) yield* news({ ...latest, stale: true });
    await retry.afterStream(error);
  }
}
