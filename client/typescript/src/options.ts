/** The options of reads and watches: the contract's fields, with durations in milliseconds. */

import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";
import { type LabelSelector, selectorText } from "./selector.js";

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** The call's deadline. Without one it waits for the sidecar for as long as that takes. */
  timeoutMs?: number;
}

export interface ReadOptions extends CallOptions {
  /** Empty means all. `get` of a namespaced resource needs one. */
  namespace?: string;
  labelSelector?: string | LabelSelector;
  fieldSelector?: string;
  /**
   * A CEL expression on `object`. An object on which it fails does not match, and is counted in
   * `state.expressions`.
   */
  filter?: string;
  /** If the request is wider than the cache, answer from what it holds instead of failing. */
  cachedScope?: boolean;
  /** Return only these paths, with the object's identity. */
  fields?: readonly string[];
  keysOnly?: boolean;
  /** Fetch the body as a protobuf Struct, which leaves no exact text. */
  asStruct?: boolean;
  /** Wait until the cache has reached this version. */
  minResourceVersion?: string;
  /** Wait until the object with this UID is gone or terminating. */
  goneUid?: string;
  /**
   * Wait until the cache holds every write that the apiserver had made when the call began. A watch
   * asks for this only until its first SYNCED.
   */
  consistent?: boolean;
  /** Fail if the cache has been out of touch with the apiserver for longer than this. */
  maxStalenessMs?: number;
}

export interface ListOptions extends ReadOptions {
  limit?: number;
}

export interface PageOptions extends ReadOptions {
  /** A path, or `cel(EXPRESSION)`. Numbers, quantities and times sort as what they are. */
  sortBy?: string;
  /** Turn the whole order round. */
  reverse?: boolean;
  /** At most this many objects in all pages together. */
  limit?: number;
  /** At most this many objects in this page. Default: all that are left. */
  pageSize?: number;
  /** The `nextPageToken` of the previous page, which had the same options. */
  pageToken?: string;
}

export interface CountOptions extends Omit<ReadOptions, "fields" | "keysOnly" | "asStruct"> {
  /** What to group the objects by, spelled as the index of `getByIndex`. */
  groupBy?: string | readonly string[];
}

export interface WatchOptions extends Omit<ReadOptions, "timeoutMs"> {
  /** Go on after the event or the list that had this token. */
  resumeToken?: string;
  /** Do not report the objects that exist at the start. */
  skipInitial?: boolean;
  /** Fetch the previous version's body with each change. */
  withOld?: boolean;
  /** Report an update only where one of these paths differs. */
  changed?: readonly string[];
  /** Report an update only where this CEL expression on `object` and `oldObject` is true, or fails. */
  changedWhen?: string;
  /** Replay every object this often. */
  resyncPeriodMs?: number;
}

export function duration(ms: number | undefined): Duration | undefined {
  if (ms === undefined) return undefined;
  if (!Number.isFinite(ms)) throw new RangeError(`${ms} is not a number of milliseconds`);
  return durationFromMs(Math.ceil(ms));
}

/** Copies a list. A lone string, which plain JavaScript could pass, is taken as one value. */
export function strings(values: string | readonly string[] = []): string[] {
  return typeof values === "string" ? [values] : [...values];
}

/** Several paths, joined by commas, are one index. */
export function indexText(index: string | readonly string[]): string {
  return strings(index).join(",");
}

/** The fields of a request. Each type of message ignores the fields that it lacks. */
export function fieldsOf<O extends ReadOptions>(resource: string, options: O) {
  const maxStaleness = duration(options.maxStalenessMs);
  const labelSelector = selectorText(options.labelSelector);
  return { ...options, resource, labelSelector, fields: strings(options.fields), maxStaleness };
}
