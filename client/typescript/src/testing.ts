/** Items for unit tests of a reconciler, which need no sidecar and no cluster. */

import { randomUUID } from "node:crypto";
import { bodyOf, type Item, type Trigger, writeOf, type Written } from "./item.js";
import { CachedObject, type KubernetesObject } from "./objects.js";

export interface TestItemOptions {
  /** Makes an item with no `object`. Only the name and namespace of the given one are used. */
  absent?: Item["absent"];
  /** Default: 1. */
  attempt?: number;
  triggers?: readonly Trigger[];
  moreTriggers?: boolean;
  signal?: AbortSignal;
}

/** An item that keeps what its reconciler notes. */
export interface TestItem<T = KubernetesObject> extends Item<T> {
  /** The objects that were passed to `wrote`, in order. */
  readonly writes: readonly Written[];
  /** The objects that were passed to `deleted`, in order. */
  readonly deletes: readonly Written[];
}

/**
 * Builds the item that a controller would get for an object. A manifest will do: a missing `uid` or
 * `resourceVersion` is made up. `wrote` and `deleted` refuse what they refuse in a real item.
 */
export function testItem<T = KubernetesObject>(
  object: object,
  options: TestItemOptions = {},
): TestItem<T> {
  const { metadata } = object as { metadata?: Partial<KubernetesObject["metadata"]> };
  if (!metadata?.name) throw new TypeError("can't build an item: the object has no metadata.name");
  const { name, namespace = "", uid = randomUUID(), resourceVersion = "1" } = metadata;
  const json = JSON.stringify({ ...object, metadata: { ...metadata, uid, resourceVersion } });
  const raw = { namespace, name, uid, resourceVersion, json, partial: false };
  const writes: Written[] = [];
  const deletes: Written[] = [];
  return {
    namespace,
    name,
    object: options.absent ? undefined : new CachedObject<T>(raw),
    absent: options.absent,
    attempt: options.attempt ?? 1,
    triggers: options.triggers ?? [],
    moreTriggers: options.moreTriggers ?? false,
    signal: options.signal ?? new AbortController().signal,
    writes,
    deletes,
    wrote(written) {
      writeOf(written, false);
      writes.push(written);
      return written;
    },
    deleted(gone) {
      writeOf(bodyOf(gone), true);
      deletes.push(bodyOf(gone));
    },
  };
}
