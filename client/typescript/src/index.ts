/** Read, watch and reconcile Kubernetes objects through informerd. */

export { Client } from "./client.js";
export type { ClientOptions } from "./connection.js";
export type { ControllerOptions } from "./controller.js";
export type { Count } from "./count.js";
export { type ErrorCode, InformerdError, TerminalError } from "./errors.js";
export {
  addFinalizerPatch,
  hasFinalizer,
  isTerminating,
  type JsonPatch,
  removeFinalizerPatch,
} from "./finalizers.js";
export type { StatusResponse } from "./gen/informerd/v1/status_pb.js";
export type { Outcome, Reconcile } from "./handlers.js";
export type { Informer, InformerOptions } from "./informer.js";
export type { Item, Trigger, Written } from "./item.js";
export type { Mapping, Source } from "./join.js";
export type {
  CachedObject,
  ExpressionReport,
  KubernetesObject,
  ObjectList,
  Page,
  State,
} from "./objects.js";
export type {
  CallOptions,
  CountOptions,
  ListOptions,
  PageOptions,
  ReadOptions,
  WatchOptions,
} from "./options.js";
export type { LabelSelector } from "./selector.js";
export type { DeleteReason, WatchEvent } from "./watch.js";
