/** The conformance driver: tests/conformance/README.md in the library's terms. */

import { createInterface } from "node:readline";
import { Client, InformerdError, TerminalError } from "informerd";
import { addFinalizerPatch, hasFinalizer, isTerminating, removeFinalizerPatch } from "informerd";
import type { CachedObject, ControllerOptions, Item, ObjectList, State, Written } from "informerd";
import type { Count } from "informerd";
import { testItem } from "informerd/testing";

type Request = ControllerOptions & {
  resource: string;
  name: string;
  index: string | string[];
  values: string[];
  object: object;
  callbacks?: boolean;
  stubborn?: boolean;
};

interface Line {
  op: string;
  request?: unknown;
  name: string;
  wrote?: Written[];
  deleted?: Written[];
  error?: string;
  terminal?: boolean;
  requeue_after?: number;
}

const DURATIONS = ["max_staleness", "resync_period", "item_timeout", "debounce", "initial", "max"];
/** These hold Kubernetes values, whose keys stay as they are. */
const VERBATIM = ["label_selector", "object"];

const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const client = new Client();

async function read(): Promise<Line | undefined> {
  const next = await input.next();
  return next.done ? undefined : (JSON.parse(next.value) as Line);
}

function emit(line: object) {
  console.log(JSON.stringify(line));
}

/** Spells a request as the library does: in camel case, with durations in milliseconds. */
function native(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(native);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).map(([key, field]: [string, unknown]) => {
    const name = key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
    if (DURATIONS.includes(key)) return [`${name}Ms`, Number(field) * 1000];
    return [name, VERBATIM.includes(key) ? field : native(field)];
  });
  return Object.fromEntries(fields);
}

function shown(object: CachedObject | undefined) {
  if (!object) return null;
  const { namespace, name, uid, resourceVersion, partial } = object;
  const identity = { namespace, name, uid, resource_version: resourceVersion, partial };
  try {
    return { ...identity, body: object.body };
  } catch {
    return identity;
  }
}

function shownState({ resourceVersion, stale, consistent, expressions }: State) {
  return {
    resource_version: resourceVersion,
    stale,
    consistent,
    expressions: shownReport(expressions),
  };
}

function shownReport(report: State["expressions"]) {
  return report && { errors: report.errors, first_error: report.firstError };
}

function emitCount({ total, groups, ungrouped, stale, state }: Count) {
  const listed = [...groups].map(([value, count]) => ({ value, count }));
  emit({ count: { total, groups: listed, ungrouped, stale }, state: shownState(state) });
}

function emitList({ objects, state, truncated, resumeToken }: ObjectList) {
  emit({
    objects: objects.map(shown),
    state: shownState(state),
    truncated,
    list_token: resumeToken,
  });
}

async function control(request: Request) {
  const waiting = new Map<string, (done: Line) => void>();
  const stop = new AbortController();

  async function reconcile(item: Item) {
    const { namespace, name, attempt, absent, triggers, signal } = item;
    const done = await new Promise<Line | undefined>((resolve) => {
      waiting.set(name, resolve);
      signal.addEventListener("abort", () => {
        if (request.stubborn) return;
        emit({ cancelled: name });
        resolve(undefined);
      });
      const causes = { triggers, more_triggers: item.moreTriggers };
      emit({ item: { namespace, name, attempt, absent, object: shown(item.object), ...causes } });
    });
    if (!done) return;
    done.wrote?.forEach(item.wrote);
    done.deleted?.forEach(item.deleted);
    if (done.error !== undefined) throw new (done.terminal ? TerminalError : Error)(done.error);
    if (done.requeue_after !== undefined) return { requeueAfterMs: done.requeue_after * 1000 };
  }

  async function readAnswers() {
    for (let line; (line = await read());) {
      if (line.op === "stop") {
        stop.abort();
        emit({ stopping: true });
      } else {
        waiting.get(line.name)?.(line);
      }
    }
  }

  void readAnswers();
  const onLeading = request.callbacks ? (leading: boolean) => emit({ leading }) : undefined;
  await client.runController({ ...request, onLeading, signal: stop.signal }, reconcile);
  emit({ stopped: true });
}

function emitFinalizer({ object: body, name }: Request) {
  const object = testItem(body).object!;
  const finalizer = {
    terminating: isTerminating(object),
    has: hasFinalizer(object, name),
    add: addFinalizerPatch(object, name),
    remove: removeFinalizerPatch(object, name),
  };
  emit({ finalizer });
}

async function run(op: string, request: Request) {
  const { resource } = request;
  switch (op) {
    case "get": {
      const found = await client.getOrUndefined(resource, request.name, request);
      return emit(
        found ? { object: shown(found), state: shownState(found.state) } : { absent: true },
      );
    }
    case "list":
      return emitList(await client.list(resource, request));
    case "get_by_index":
      return emitList(await client.getByIndex(resource, request.index, request.values, request));
    case "page": {
      const { objects, state, total, nextPageToken } = await client.page(resource, request);
      const page = { objects: objects.map(shown), total, next_page_token: nextPageToken };
      return emit({ ...page, state: shownState(state) });
    }
    case "count":
      return emitCount(await client.count(resource, request));
    case "watch_count":
      for await (const count of client.watchCount(resource, request)) emitCount(count);
      return;
    case "finalizer":
      return emitFinalizer(request);
    case "watch":
      for await (const event of client.watch(resource, request)) {
        const objects = { object: shown(event.object), old_object: shown(event.oldObject) };
        if (event.type !== "BOOKMARK") {
          emit({ event: event.type, ...objects, delete_reason: event.deleteReason });
        }
        if (event.resumeToken) emit({ resume_token: event.resumeToken });
      }
      return;
    case "inform": {
      const informer = client.inform(resource, {
        ...request,
        onAdd: (added) => emit({ event: "add", object: shown(added) }),
        onUpdate: (_, updated) => emit({ event: "update", object: shown(updated) }),
        onDelete: (old) => emit({ event: "delete", object: shown(old) }),
        onStale: request.callbacks ? (stale) => emit({ stale }) : undefined,
      });
      await informer.waitForSync();
      emit({ event: "synced", expressions: shownReport(informer.state?.expressions) });
      return informer.done;
    }
    case "control":
      return control(request);
  }
}

emit({ ready: true });
for (let line; (line = await read());) {
  try {
    await run(line.op, native(line.request) as Request);
  } catch (error) {
    if (!(error instanceof InformerdError)) throw error;
    emit({ error: { code: error.code, reason: error.reason, message: error.message } });
  }
}
