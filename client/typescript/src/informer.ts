/**
 * Turns a watch into adds, updates and deletes. It knows each object's key, UID and version, and no
 * body.
 */

import type { Connection } from "./connection.js";
import { InformerdError } from "./errors.js";
import { CachedObject, type KubernetesObject, type State } from "./objects.js";
import type { WatchOptions } from "./options.js";
import { type DeleteReason, watch, type WatchEvent } from "./watch.js";

/**
 * Handlers run one at a time, and are awaited. One that throws is logged, and the informer goes on.
 * An `old` has no body if the change was found by comparing a new snapshot, or in an update without
 * `withOld`.
 */
export interface InformerOptions<T = KubernetesObject> extends Omit<WatchOptions, "resumeToken"> {
  onAdd?: (added: CachedObject<T>) => unknown;
  onUpdate?: (old: CachedObject<T>, updated: CachedObject<T>) => unknown;
  onDelete?: (old: CachedObject<T>, reason: DeleteReason) => unknown;
  /**
   * After the first sync, it gets true when the sidecar is lost or is out of touch with the
   * apiserver, and false once the other handlers have caught up again.
   */
  onStale?: (stale: boolean) => unknown;
}

/** Runs until its signal is aborted or its client closed, and outlasts restarts of the sidecar. */
export interface Informer {
  /** How current the handlers' view is. Undefined while the sidecar is out of reach. */
  readonly state: State | undefined;
  /** Resolves once the handlers have seen the first snapshot. Rejects if the informer ends first. */
  waitForSync(): Promise<void>;
  /** Resolves once it has stopped, or rejects with the error that ended it. */
  readonly done: Promise<void>;
}

export function inform<T>(
  connection: Connection,
  resource: string,
  options: InformerOptions<T>,
): Informer {
  let state: State | undefined;
  let synced = false;
  /** The current stream has sent SYNCED, and no RESET since. */
  let caughtUp = false;
  let stale = false;
  let settle: () => void;
  const settled = new Promise<void>((resolve) => (settle = resolve));

  async function call(handler: () => unknown): Promise<void> {
    try {
      await handler();
    } catch (error) {
      connection.logger.error(`informerd: a handler for ${resource} failed`, error);
    }
  }

  async function setStale(now: boolean): Promise<void> {
    if (!synced || stale === now) return;
    stale = now;
    await call(() => options.onStale?.(now));
  }

  async function onLost(): Promise<void> {
    state = undefined;
    caughtUp = false;
    await setStale(true);
  }

  async function run() {
    const differences = new Differences(options);
    // The first snapshot is read even when the handlers skip it, or a later one could not show
    // which of those objects are gone.
    const whole = { ...options, skipInitial: false, resumeToken: "" };
    try {
      for await (const event of watch<T>(connection, resource, whole, onLost)) {
        state = event.state;
        if (event.type === "RESET") caughtUp = false;
        if (event.state.stale) await setStale(true);
        for (const handler of differences.apply(event)) {
          if (options.skipInitial && !synced) continue;
          await call(handler);
        }
        if (event.type === "SYNCED") {
          synced = true;
          caughtUp = true;
          settle();
        }
        if (caughtUp) await setStale(event.state.stale);
      }
    } catch (error) {
      if (!options.signal?.aborted) throw error;
    } finally {
      state = undefined;
      settle();
    }
  }

  // Nothing here catches `done`, so a failure that nobody waits for is an unhandled rejection.
  const done = run();
  return {
    get state() {
      return state;
    },
    async waitForSync() {
      await settled;
      if (synced) return;
      await done;
      throw new InformerdError("CANCELLED", "the informer stopped before it synced");
    },
    done,
  };
}

type Identity = Pick<CachedObject, "namespace" | "name" | "uid" | "resourceVersion">;

class Differences<T> {
  readonly #known = new Map<string, Identity>();
  /** Known keys that the snapshot under way has not shown. */
  #unseen = new Set<string>();

  constructor(private readonly handlers: InformerOptions<T>) {}

  /** Applies an event, and yields the handler calls that it amounts to. */
  *apply(event: WatchEvent<T>): Generator<() => unknown> {
    const { onAdd, onUpdate, onDelete } = this.handlers;
    const bodiless = (known: Identity) =>
      new CachedObject<T>({ ...known, json: "", partial: true });
    if (event.type === "RESET") this.#unseen = new Set(this.#known.keys());
    if (event.type === "SYNCED") {
      for (const key of this.#unseen) {
        const known = this.#known.get(key);
        this.#known.delete(key);
        if (!known) continue;
        const leftOut = event.state.missingNamespaces.includes(known.namespace);
        yield () => onDelete?.(bodiless(known), leftOut ? "LEFT_SCOPE" : "INFERRED");
      }
      this.#unseen.clear();
    }
    if (!event.object) return;
    const { object } = event;
    const { namespace, name, uid, resourceVersion } = object;
    const key = `${namespace}/${name}`;
    const known = this.#known.get(key);
    this.#unseen.delete(key);
    if (event.type === "DELETED") {
      this.#known.delete(key);
      yield () => onDelete?.(object, event.deleteReason);
      return;
    }
    this.#known.set(key, { namespace, name, uid, resourceVersion });
    if (known?.uid !== uid) {
      if (known) yield () => onDelete?.(bodiless(known), "INFERRED");
      yield () => onAdd?.(object);
    } else if (event.type === "RESYNC") {
      yield () => onUpdate?.(object, object);
    } else if (known.resourceVersion !== resourceVersion) {
      yield () => onUpdate?.(event.oldObject ?? bodiless(known), object);
    }
  }
}
