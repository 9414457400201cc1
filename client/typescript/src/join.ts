/** A queue's definition: its sources, how their changes map to keys, and its lease. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import { type InformerdError, serverTooOld } from "./errors.js";
import type { Accepted, JoinSchema, MappingSchema } from "./gen/informerd/v1/queue_pb.js";
import { duration, indexText, strings } from "./options.js";
import { type LabelSelector, selectorText } from "./selector.js";

/** Objects whose changes feed a queue. A bare resource name will do in its place. */
export interface Source {
  resource: string;
  namespace?: string;
  labelSelector?: string | LabelSelector;
  fieldSelector?: string;
  /** A CEL expression on `object`, which an object must satisfy as it must the selectors. */
  filter?: string;
  /** An update counts only where one of these paths differs, or the object starts terminating. */
  changed?: readonly string[];
  /** As `changed`, with a CEL expression on `object` and `oldObject`. */
  changedWhen?: string;
  cachedScope?: boolean;
  /** If the cluster does not serve the resource, run without it, and follow it once it comes. */
  optional?: boolean;
}

/** A source, and how its objects name primaries. */
export type Mapping = { source: Source | string } & (
  | {
      /** Paths in the changed object. With no `namespace`, the primary is in the object's own. */
      byPath: { name: string; namespace?: string };
    }
  | {
      /** Primaries whose `index` has the changed object's name, or what it holds at `value`. */
      byIndex: { index: string | readonly string[]; value?: string; allNamespaces?: boolean };
    }
  | {
      /**
       * The path to a label selector. `inPrimary` enqueues the primaries that select the changed
       * object, and `inSource` enqueues the primaries that the changed object selects.
       */
      bySelector: ({ inPrimary: string } | { inSource: string }) & { allNamespaces?: boolean };
    }
  | {
      /** Every change enqueues this one key, which need not name an object. */
      key: { name: string; namespace?: string };
    }
);

export interface Definition {
  /** Workers that use one name share its keys. */
  queue: string;
  /** A change enqueues the object's own key. */
  primary: Source | string;
  /** A change enqueues the controlling owner. */
  owns?: readonly (Source | string)[];
  watches?: readonly Mapping[];
  /** The most handlers that run at once. Default: 1. */
  concurrency?: number;
  /** Enqueue every primary this often. */
  resyncPeriodMs?: number;
  /** The coordination.k8s.io Lease that the sidecar must hold to hand out items. */
  lease?: { namespace: string; name: string };
  /** One worker works at a time. The others stand by, even if their definitions differ. */
  singleActive?: boolean;
  /** A handler that runs for longer has its `signal` aborted, and counts as failed. */
  itemTimeoutMs?: number;
  /** A changed key waits until it has had no change for this long, or five times this long at most. */
  debounceMs?: number;
  /** The first and the longest wait before a retry. Default: 5 ms and 1,000 s. */
  backoff?: { initialMs?: number; maxMs?: number };
}

function sourceOf(source: Source | string) {
  if (typeof source === "string") return { resource: source };
  const labelSelector = selectorText(source.labelSelector);
  return { ...source, labelSelector, changed: strings(source.changed) };
}

function mappingOf(mapping: Mapping): MessageInitShape<typeof MappingSchema> {
  const source = sourceOf(mapping.source);
  if ("byPath" in mapping) return { source, to: { case: "byPath", value: mapping.byPath } };
  if ("byIndex" in mapping) {
    const value = { ...mapping.byIndex, index: indexText(mapping.byIndex.index) };
    return { source, to: { case: "byIndex", value } };
  }
  if ("bySelector" in mapping) return { source, bySelector: mapping.bySelector };
  if ("key" in mapping) return { source, to: { case: "key", value: mapping.key } };
  throw new TypeError(`the watch of ${source.resource} needs byPath, byIndex, bySelector or key`);
}

export function joinOf(
  definition: Definition,
  workerId: string,
): MessageInitShape<typeof JoinSchema> {
  const { backoff } = definition;
  return {
    queue: definition.queue,
    primary: sourceOf(definition.primary),
    owns: definition.owns?.map(sourceOf),
    watches: definition.watches?.map(mappingOf),
    concurrency: definition.concurrency,
    resyncPeriod: duration(definition.resyncPeriodMs),
    lease: definition.lease,
    workerId,
    singleActive: definition.singleActive,
    itemTimeout: duration(definition.itemTimeoutMs),
    debounce: duration(definition.debounceMs),
    backoff: backoff && { initial: duration(backoff.initialMs), max: duration(backoff.maxMs) },
  };
}

/** The error to fail with if the sidecar has ignored an option that the controller relies on. */
export function refusalOfOldServer(
  definition: Definition,
  accepted: Accepted | undefined,
): InformerdError | undefined {
  const ignored = [];
  if (definition.singleActive && !accepted?.singleActive) ignored.push("singleActive");
  if (definition.itemTimeoutMs && !accepted?.itemTimeout) ignored.push("itemTimeoutMs");
  if (!accepted?.expressions) {
    const { primary, owns = [], watches = [] } = definition;
    const all = [primary, ...owns, ...watches.map((mapping) => mapping.source)];
    const sources = all.filter((source) => typeof source !== "string");
    if (sources.some((source) => source.filter)) ignored.push("filter");
    if (sources.some((source) => source.changedWhen)) ignored.push("changedWhen");
  }
  return ignored.length === 0 ? undefined : serverTooOld(ignored.join(" and "));
}
