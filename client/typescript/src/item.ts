/** What a controller's handler gets. */

import type { MessageInitShape } from "@bufbuild/protobuf";
import * as pb from "./gen/informerd/v1/queue_pb.js";
import { CachedObject, type KubernetesObject } from "./objects.js";

/** An object as a Kubernetes client returns it. */
export interface Written {
  apiVersion?: string;
  kind?: string;
  metadata?: { namespace?: string; resourceVersion?: string; uid?: string };
}

/** One thing that enqueued a key. The fields after `cause` are empty unless an object changed. */
export interface Trigger {
  /** ADDED, MODIFIED, DELETED, START, RESYNC, RETRY, REQUEUE or ENQUEUE. More may be added. */
  readonly cause: string;
  /** The source's place in the controller's options: `primary`, `owns[0]` or `watches[1]`. */
  readonly source: string;
  /** The changed object's resource, as `apps/v1/deployments` or `v1/pods`. */
  readonly resource: string;
  readonly namespace: string;
  readonly name: string;
}

/** One key to reconcile. */
export interface Item<T = KubernetesObject> {
  readonly namespace: string;
  readonly name: string;
  /** The primary as the cache held it when the item was sent. */
  readonly object: CachedObject<T> | undefined;
  /** Why there is no `object`. Only NOT_FOUND means that it does not exist. */
  readonly absent: "NOT_FOUND" | "NOT_SELECTED" | "OUT_OF_SCOPE" | undefined;
  /** 1, plus the number of consecutive failures of this key. */
  readonly attempt: number;
  /**
   * The first few things that enqueued the key, oldest first. They explain an item, and are no
   * record of changes. The library always sets this and `moreTriggers`: they are optional so that
   * an item written out by hand needs neither.
   */
  readonly triggers?: readonly Trigger[];
  /** There were more triggers than these. */
  readonly moreTriggers?: boolean;
  /**
   * Aborted when the key may be with another worker, or after `itemTimeoutMs`. Pass it to whatever
   * the handler awaits.
   */
  readonly signal: AbortSignal;
  /**
   * Notes what a create, update or patch returned, and returns it. This key will not come again
   * before the cache holds that write.
   */
  readonly wrote: <W extends Written>(written: W) => W;
  /** As `wrote`, for a delete. Pass the object as last seen: a delete may return a Status. */
  readonly deleted: (gone: Written | CachedObject<unknown>) => void;
}

export type Write = MessageInitShape<typeof pb.WriteSchema>;

/** The item for a handler, which notes its writes in `writes`. */
export function itemOf<T>(raw: pb.Item, signal: AbortSignal, writes: Write[]): Item<T> {
  const { namespace, name, attempt, primary, moreTriggers } = raw;
  return {
    namespace,
    name,
    attempt,
    signal,
    object: primary.case === "object" ? new CachedObject(primary.value) : undefined,
    absent: absenceOf(primary),
    triggers: raw.triggers.map(triggerOf),
    moreTriggers,
    wrote(written) {
      writes.push(writeOf(written, false));
      return written;
    },
    deleted(gone) {
      writes.push(writeOf(bodyOf(gone), true));
    },
  };
}

function absenceOf(primary: pb.Item["primary"]): Item["absent"] {
  if (primary.case === "object") return undefined;
  if (primary.value === pb.Item_Absence.NOT_FOUND) return "NOT_FOUND";
  if (primary.value === pb.Item_Absence.NOT_SELECTED) return "NOT_SELECTED";
  // This also stands for an unknown value, since it does not say whether the object exists.
  return "OUT_OF_SCOPE";
}

function triggerOf({ cause, source, resource, namespace, name }: pb.Trigger): Trigger {
  return { cause, source, resource, namespace, name };
}

export function bodyOf(object: Written | CachedObject<unknown>): Written {
  return object instanceof CachedObject ? (object.body as Written) : object;
}

/** Throws if the sidecar could not tell from this object when its cache holds the write. */
export function writeOf({ apiVersion, kind, metadata = {} }: Written, deleted: boolean): Write {
  const { namespace, resourceVersion, uid } = metadata;
  if (!apiVersion || !kind || !resourceVersion || (deleted && !uid)) {
    throw new TypeError(
      `can't note a write of this ${kind ?? "value"}: pass an object with apiVersion, kind, ` +
        "metadata.resourceVersion and metadata.uid",
    );
  }
  const goneUid = deleted ? uid : "";
  return { resource: `${apiVersion}/${kind}`, namespace, resourceVersion, goneUid };
}
