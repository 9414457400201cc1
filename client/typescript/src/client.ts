/** The client: reads, watches, informers and controllers, all on one connection. */

import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { type ClientOptions, Connection, type Method } from "./connection.js";
import { type ControllerOptions, runController } from "./controller.js";
import { checkConsistent, errorOf, InformerdError } from "./errors.js";
import { Cache, type GetByIndexResponse, type ListResponse } from "./gen/informerd/v1/cache_pb.js";
import { Queue } from "./gen/informerd/v1/queue_pb.js";
import type { StatusResponse } from "./gen/informerd/v1/status_pb.js";
import type { Reconcile } from "./handlers.js";
import { inform, type Informer, type InformerOptions } from "./informer.js";
import { CachedObject, stateOf } from "./objects.js";
import type { KubernetesObject, ObjectList, State } from "./objects.js";
import { fieldsOf, indexText, strings } from "./options.js";
import type { CallOptions, ListOptions, ReadOptions, WatchOptions } from "./options.js";
import { Retry } from "./retry.js";
import { watch, type WatchEvent } from "./watch.js";

/** A connection to informerd. Calls wait for a sidecar that is not up. */
export class Client {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
  }

  /** One object by name. Throws an `InformerdError` with the code NOT_FOUND if it is absent. */
  async get<T = KubernetesObject>(
    resource: string,
    name: string,
    options: ReadOptions = {},
  ): Promise<CachedObject<T> & { state: State }> {
    const request = { ...fieldsOf(resource, options), name };
    const call = this.#call(Cache.method.get, request, options);
    const [reply] = await call.catch((error: unknown) => {
      if (isAbsence(error)) checkConsistent(options.consistent, error.state);
      throw error;
    });
    const { object } = reply;
    if (!object) throw new InformerdError("INTERNAL", "the sidecar answered with no object");
    const state = stateOf(reply.state);
    checkConsistent(options.consistent, state);
    return Object.assign(new CachedObject<T>(object), { state });
  }

  /** As `get`, but undefined if the object is absent. Every other failure still throws. */
  async getOrUndefined<T = KubernetesObject>(
    resource: string,
    name: string,
    options: ReadOptions = {},
  ): Promise<(CachedObject<T> & { state: State }) | undefined> {
    try {
      return await this.get<T>(resource, name, options);
    } catch (error) {
      if (isAbsence(error)) return undefined;
      throw error;
    }
  }

  /** Every matching object, from one snapshot. */
  async list<T = KubernetesObject>(
    resource: string,
    options: ListOptions = {},
  ): Promise<ObjectList<T>> {
    const parts = await this.#call(Cache.method.list, fieldsOf(resource, options), options);
    const resumeToken = parts.at(-1)?.resumeToken;
    const list = listOf<T>(parts, options);
    return resumeToken ? { ...list, resumeToken } : list;
  }

  /**
   * Every matching object with one of `values` in an index.
   * @param index `namespace`, `owner`, `label:KEY`, a configured name, a path or a list of paths
   */
  async getByIndex<T = KubernetesObject>(
    resource: string,
    index: string | readonly string[],
    values: string | readonly string[],
    options: ListOptions = {},
  ): Promise<ObjectList<T>> {
    const request = {
      ...fieldsOf(resource, options),
      index: indexText(index),
      values: strings(values),
    };
    return listOf(await this.#call(Cache.method.getByIndex, request, options), options);
  }

  /**
   * ADDED for each object, SYNCED, then every change. It reconnects and resumes by itself. After a
   * RESET comes a snapshot that replaces all you knew; `inform` works that out for you.
   */
  watch<T = KubernetesObject>(
    resource: string,
    options: WatchOptions = {},
  ): AsyncGenerator<WatchEvent<T>, void> {
    return watch(this.#connection, resource, options);
  }

  /** Starts an informer, which calls handlers for each add, update and delete in a resource. */
  inform<T = KubernetesObject>(resource: string, options: InformerOptions<T>): Informer {
    return inform(this.#connection, resource, options);
  }

  /**
   * Calls `reconcile` for each key of a work queue until `options.signal` is aborted, and joins again
   * whenever the sidecar or the lease is lost. Rejects with any error that a retry would not fix.
   */
  runController<T = KubernetesObject>(
    options: ControllerOptions,
    reconcile: Reconcile<T>,
  ): Promise<void> {
    return runController(this.#connection, options, reconcile);
  }

  /** Adds a key to a controller's queue. */
  async enqueue(
    queue: string,
    name: string,
    options: CallOptions & { namespace?: string } = {},
  ): Promise<void> {
    await this.#call(Queue.method.enqueue, { queue, name, namespace: options.namespace }, options);
  }

  /** What is cached and queued, and what is wrong. */
  async status(options: CallOptions = {}): Promise<StatusResponse> {
    return (await this.#call(Cache.method.status, {}, options))[0];
  }

  /** Ends every call, watch, informer and controller of this client. */
  close(): void {
    this.#connection.close();
  }

  /** Makes a call, and returns all of its responses once it has succeeded. */
  async #call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    { signal, timeoutMs }: CallOptions,
  ): Promise<[MessageShape<O>, ...MessageShape<O>[]]> {
    const deadline = timeoutMs === undefined ? undefined : Date.now() + timeoutMs;
    const retry = new Retry(this.#connection, method.name, signal);
    for (;;) {
      const call = this.#connection.call(method, request, { signal, deadline });
      try {
        const responses: MessageShape<O>[] = [];
        for await (const response of call.responses) responses.push(response);
        const [first, ...rest] = responses;
        if (!first) throw new InformerdError("INTERNAL", "the sidecar sent no answer");
        return [first, ...rest];
      } catch (thrown) {
        signal?.throwIfAborted();
        await retry.afterCall(errorOf(thrown), deadline);
      }
    }
  }
}

function isAbsence(error: unknown): error is InformerdError {
  return error instanceof InformerdError && error.code === "NOT_FOUND";
}

function listOf<T>(
  parts: (ListResponse | GetByIndexResponse)[],
  options: ReadOptions,
): ObjectList<T> {
  const state = stateOf(parts[0]?.state);
  checkConsistent(options.consistent, state);
  return {
    objects: parts.flatMap((part) => part.objects.map((raw) => new CachedObject<T>(raw))),
    state,
    truncated: parts.some((part) => part.truncated),
  };
}
