/** A queue's definition: its sources, how their changes map to keys, and its lease. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { JoinSchema, MappingSchema } from "./gen/informerd/v1/queue_pb.js";
import { duration, strings } from "./options.js";

/** Objects whose changes feed a queue. A bare resource name will do in its place. */
export interface Source {
  resource: string;
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** An update counts only where one of these paths differs. */
  changed?: readonly string[];
  cachedScope?: boolean;
}

/** A source, and how its objects name primaries. */
export type Mapping = { source: Source | string } & (
  | {
      /** Paths in the changed object. With no `namespace`, the primary is in the object's own. */
      byPath: { name: string; namespace?: string };
    }
  | {
      /** Primaries whose `index` has the changed object's name, or what it holds at `value`. */
      byIndex: { index: string; value?: string; allNamespaces?: boolean };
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
}

function sourceOf(source: Source | string) {
  if (typeof source === "string") return { resource: source };
  return { ...source, changed: strings(source.changed) };
}

function mappingOf(mapping: Mapping): MessageInitShape<typeof MappingSchema> {
  const source = sourceOf(mapping.source);
  if ("byPath" in mapping) return { source, to: { case: "byPath", value: mapping.byPath } };
  if ("byIndex" in mapping) return { source, to: { case: "byIndex", value: mapping.byIndex } };
  if ("key" in mapping) return { source, to: { case: "key", value: mapping.key } };
  throw new TypeError(`the watch of ${source.resource} needs byPath, byIndex or key`);
}

export function joinOf(definition: Definition): MessageInitShape<typeof JoinSchema> {
  return {
    queue: definition.queue,
    primary: sourceOf(definition.primary),
    owns: definition.owns?.map(sourceOf),
    watches: definition.watches?.map(mappingOf),
    concurrency: definition.concurrency,
    resyncPeriod: duration(definition.resyncPeriodMs),
    lease: definition.lease,
  };
}
