/** What reads return. A body stays text until it is read. */

import { timestampDate } from "@bufbuild/protobuf/wkt";
import * as pb from "./gen/informerd/v1/object_pb.js";

/** The type of a body when you name none. */
export interface KubernetesObject {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    uid: string;
    resourceVersion: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    [field: string]: unknown;
  };
  [field: string]: unknown;
}

/** How current an answer is. */
export interface State {
  /** The answer reflects every change up to this version. */
  readonly resourceVersion: string;
  /** The sidecar is out of touch with the apiserver, so changes may be missing. */
  readonly stale: boolean;
  readonly lastContact: Date | undefined;
  /** Why it is stale, such as `UNREACHABLE` or `FORBIDDEN`. */
  readonly reason: string | undefined;
  readonly message: string;
  /** Namespaces asked for that the answer leaves out. */
  readonly missingNamespaces: readonly string[];
  /** Confirms the option `consistent`. On a watch, it speaks of the start of the current stream. */
  readonly consistent?: boolean;
  /** Set if the request has a CEL expression. */
  readonly expressions?: ExpressionReport;
}

/** How a request's CEL expressions have fared. On a watch, it speaks of the current stream. */
export interface ExpressionReport {
  /** How many times an expression failed on an object, as it does on a missing field. */
  readonly errors: number;
  /** The first failure, for people. */
  readonly firstError: string;
}

export function stateOf(raw: pb.State | undefined): State {
  const state = {
    resourceVersion: raw?.resourceVersion ?? "",
    stale: raw?.stale ?? false,
    lastContact: raw?.lastContact && timestampDate(raw.lastContact),
    reason: raw?.reason ? pb.State_Reason[raw.reason] : undefined,
    message: raw?.message ?? "",
    missingNamespaces: raw?.missingNamespaces ?? [],
    consistent: raw?.consistent ?? false,
  };
  if (!raw?.expressions) return state;
  const { errors, firstError } = raw.expressions;
  return { ...state, expressions: { errors: Number(errors), firstError } };
}

/** One version of one Kubernetes object. `T` is the type of its body, and is not checked. */
export class CachedObject<T = KubernetesObject> {
  /** Empty for a cluster-scoped object. */
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  /** Fields may be missing: writing the object back whole would erase them. */
  readonly partial: boolean;
  /** The body's exact text. Empty with `keysOnly` or `asStruct`. */
  readonly json: string;
  #body: T | undefined;

  constructor(raw: Omit<pb.Object$, "$typeName">) {
    this.namespace = raw.namespace;
    this.name = raw.name;
    this.uid = raw.uid;
    this.resourceVersion = raw.resourceVersion;
    this.partial = raw.partial;
    this.json = raw.json;
    this.#body = raw.value as T | undefined;
  }

  /**
   * The object as plain JSON values, parsed on first use. Integers above 2^53 are rounded here and
   * exact in `json`. Throws if only the object's identity is known.
   */
  get body(): T {
    if (this.#body === undefined && !this.json) {
      throw new TypeError(`${this.name} has no body: only its identity is known`);
    }
    return (this.#body ??= JSON.parse(this.json) as T);
  }
}

/** One whole snapshot, in the apiserver's order. */
export interface ObjectList<T = KubernetesObject> {
  objects: CachedObject<T>[];
  state: State;
  /** `limit` left out an object. */
  truncated: boolean;
  /**
   * A watch of the same resource, namespace and selectors goes on from this token. There is none if
   * the list is truncated, or comes from an index or from an older sidecar.
   */
  resumeToken?: string;
}

/** A part of one sorted snapshot, or all of it. */
export interface Page<T = KubernetesObject> {
  objects: CachedObject<T>[];
  state: State;
  /** How many objects of the snapshot match, whatever `limit` is. */
  total: number;
  /** The `pageToken` of the next page. The last page has none. */
  nextPageToken?: string;
}
