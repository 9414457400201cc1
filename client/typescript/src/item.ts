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
  /** Aborted when the key may be with another worker. Pass it to whatever the handler awaits. */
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
  const { namespace, name, attempt, primary } = raw;
  const absent = primary.case === "absent" ? pb.Item_Absence[primary.value] : undefined;
  return {
    namespace,
    name,
    attempt,
    signal,
    object: primary.case === "object" ? new CachedObject(primary.value) : undefined,
    absent: absent as Item["absent"],
    wrote(written) {
      writes.push(writeOf(written, false));
      return written;
    },
    deleted(gone) {
      writes.push(writeOf(gone instanceof CachedObject ? (gone.body as Written) : gone, true));
    },
  };
}

function writeOf({ apiVersion, kind, metadata = {} }: Written, deleted: boolean): Write {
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
