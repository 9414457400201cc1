/** What a reply must confirm. An older sidecar ignores the options that it does not know. */

import { InformerdError, serverTooOld } from "./errors.js";
import type { Logger } from "./log.js";
import type { State } from "./objects.js";
import type { WatchOptions } from "./options.js";

type Confirmable = Pick<WatchOptions, "consistent" | "filter" | "changedWhen">;

/** Throws if the sidecar has ignored an option of a read or a watch. */
export function checkConfirmed(asked: Confirmable, state: State | undefined): void {
  const ignored = [];
  if (asked.consistent && !state?.consistent) ignored.push("consistent");
  if (asked.filter && !state?.expressions) ignored.push("filter");
  if (asked.changedWhen && !state?.expressions) ignored.push("changedWhen");
  if (ignored.length > 0) throw serverTooOld(ignored.join(" and "));
}

/** Takes a missing method for a sidecar that is too old for `feature`. */
export function orTooOld(error: unknown, feature: string): unknown {
  const isMissing = error instanceof InformerdError && error.code === "UNIMPLEMENTED";
  return isMissing ? serverTooOld(feature) : error;
}

/** Returns a function that logs the first failure of an expression that it gets, and no other. */
export function expressionWarning(logger: Logger, what: string): (failure?: string) => void {
  let logged = false;
  return (failure) => {
    if (logged || !failure) return;
    logged = true;
    logger.warn(`informerd: ${what}: an expression failed: ${failure}`);
  };
}
