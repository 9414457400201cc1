/** Reads an object's finalizers, and makes the patches that change them. It sends nothing. */

import { CachedObject, type KubernetesObject } from "./objects.js";

interface Body {
  metadata?: { uid?: string; deletionTimestamp?: unknown; finalizers?: readonly string[] };
}

/** An object from the cache, or as a Kubernetes client returns it. */
type Finalizable = CachedObject<unknown> | KubernetesObject | Body;

/** An RFC 6902 patch, to send as `application/json-patch+json`. */
export type JsonPatch = { op: "test" | "add"; path: string; value: unknown }[];

/** Whether the object has a `deletionTimestamp`, and so waits only for its finalizers. */
export function isTerminating(object: Finalizable): boolean {
  return Boolean(metadataOf(object).deletionTimestamp);
}

export function hasFinalizer(object: Finalizable, name: string): boolean {
  return metadataOf(object).finalizers?.includes(name) ?? false;
}

/** The patch that adds a finalizer. Undefined if the object has it already, or is terminating. */
export function addFinalizerPatch(object: Finalizable, name: string): JsonPatch | undefined {
  if (hasFinalizer(object, name) || isTerminating(object)) return undefined;
  return patchTo(object, [...(metadataOf(object).finalizers ?? []), name]);
}

/** The patch that removes a finalizer. Undefined if the object does not have it. */
export function removeFinalizerPatch(object: Finalizable, name: string): JsonPatch | undefined {
  if (!hasFinalizer(object, name)) return undefined;
  const others = (metadataOf(object).finalizers ?? []).filter((each) => each !== name);
  return patchTo(object, others);
}

function metadataOf(object: Finalizable): NonNullable<Body["metadata"]> {
  const body = object instanceof CachedObject ? object.body : object;
  return (body as Body).metadata ?? {};
}

/** The patch fails if the object was replaced, or if someone else changed its finalizers. */
function patchTo(object: Finalizable, wanted: string[]): JsonPatch {
  const { uid, finalizers } = metadataOf(object);
  if (!uid) throw new TypeError("can't patch the finalizers of an object with no metadata.uid");
  return [
    { op: "test", path: "/metadata/uid", value: uid },
    { op: "test", path: "/metadata/finalizers", value: finalizers ? [...finalizers] : null },
    { op: "add", path: "/metadata/finalizers", value: wanted },
  ];
}
