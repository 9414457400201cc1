/** The client: reads, watches, informers and controllers, all on one connection. */

import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { checkConfirmed, expressionWarning, orTooOld } from "./confirm.js";
import { type ClientOptions, Connection, type Method } from "./connection.js";
import { type ControllerOptions, runController } from "./controller.js";
import { type Count, countOf, countRequest, watchCount } from "./count.js";
import { errorOf, InformerdError } from "./errors.js";
import { Cache, type GetByIndexResponse, type ListResponse } from "./gen/informerd/v1/cache_pb.js";
import { type PageResponse, Query } from "./gen/informerd/v1/query_pb.js";
import { Queue } from "./gen/informerd/v1/queue_pb.js";
import type { StatusResponse } from "./gen/informerd/v1/status_pb.js";
import type { Reconcile } from "./handlers.js";
import { inform, type Informer, type InformerOptions } from "./informer.js";
import { CachedObject, stateOf } from "./objects.js";
import type { KubernetesObject, ObjectList, Page, State } from "./objects.js";
import { fieldsOf, indexText, strings } from "./options.js";
import type { CallOptions, CountOptions, ListOptions, PageOptions } from "./options.js";
import type { ReadOptions, WatchOptions } from "./options.js";
import { Retry } from "./retry.js";
import { watch, type WatchEvent } from "./watch.js";

type ListPart = ListResponse | GetByIndexResponse;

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
      if (isAbsence(error)) this.#checkAnswer(resource, options, error.state);
      throw error;
    });
    const { object } = reply;
    if (!object) throw new InformerdError("INTERNAL", "the sidecar answered with no object");
    const state = stateOf(reply.state);
    this.#checkAnswer(resource, options, state);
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
    const list = this.#listOf<T>(resource, options, parts);
    return resumeToken ? { ...list, resumeToken } : list;
  }

  /**
   * Every matching object with one of `values` in an index.
   * @param index `namespace`, `owner`, `label:KEY`, a configured name, a path, a list of paths or
   *   `cel(EXPRESSION)`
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
    const parts = await this.#call(Cache.method.getByIndex, request, options);
    return this.#listOf(resource, options, parts);
  }

  /**
   * The matching objects in a chosen order: all of them, or one page. All pages are of one snapshot.
   * If that of `pageToken` is gone, it throws with the code ABORTED: start again with no token.
   */
  async page<T = KubernetesObject>(resource: string, options: PageOptions = {}): Promise<Page<T>> {
    const call = this.#call(Query.method.page, fieldsOf(resource, options), options);
    const parts = await call.catch((error: unknown) => {
      throw orTooOld(error, "pages");
    });
    const last = parts.at(-1) ?? parts[0];
    const page = {
      objects: objectsOf<T>(parts),
      state: stateOf(last.state),
      total: Number(last.total),
    };
    this.#checkAnswer(resource, options, page.state);
    return last.nextPageToken ? { ...page, nextPageToken: last.nextPageToken } : page;
  }

  /** Counts the matching objects. */
  async count(resource: string, options: CountOptions = {}): Promise<Count> {
    const call = this.#call(Query.method.count, countRequest(resource, options), options);
    const [reply] = await call.catch((error: unknown) => {
      throw orTooOld(error, "counts");
    });
    const count = countOf(reply);
    this.#checkAnswer(resource, options, count.state);
    return count;
  }

  /**
   * The whole `count`: at first, and then whenever it or its `stale` has changed. It reconnects by
   * itself.
   */
  watchCount(
    resource: string,
    options: Omit<CountOptions, "timeoutMs"> = {},
  ): AsyncGenerator<Count, void> {
    return watchCount(this.#connection, resource, options);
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

  /** Checks the last state of a read, and warns if an expression failed. */
  #checkAnswer(resource: string, { consistent, filter }: ReadOptions, state?: State): void {
    checkConfirmed({ consistent, filter }, state);
    expressionWarning(this.#connection.logger, resource)(state?.expressions?.firstError);
  }

  #listOf<T>(resource: string, options: ReadOptions, parts: ListPart[]): ObjectList<T> {
    const state = stateOf(parts.at(-1)?.state);
    this.#checkAnswer(resource, options, state);
    return { objects: objectsOf(parts), state, truncated: parts.some((part) => part.truncated) };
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

function objectsOf<T>(parts: (ListPart | PageResponse)[]): CachedObject<T>[] {
  return parts.flatMap((part) => part.objects.map((raw) => new CachedObject<T>(raw)));
}
