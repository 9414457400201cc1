import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, mock, test } from "node:test";
import {
  CoreV1Api,
  KubeConfig,
  loadYaml,
  type V1ConfigMap,
  V1LabelSelector,
} from "@kubernetes/client-node";
import { addFinalizerPatch, Client, InformerdError, removeFinalizerPatch } from "informerd";
import type { LabelSelector } from "informerd";
import { create, eventually, kubectl, newFolder, newNamespace, startSidecar } from "./cluster.js";

function configMap(namespace: string, name: string) {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name } };
}

const namespace = newNamespace();
create(configMap(namespace, "a"));
const sidecar = await startSidecar();
const logger = { warn: mock.fn(), error: mock.fn() };
const cache = new Client({ address: sidecar.address, logger });
after(() => {
  cache.close();
  return sidecar.stop();
});

test("absence carries the state that proves it, and nothing else reads as absent", async () => {
  const error = await cache.get("configmaps", "b", { namespace }).catch((error: unknown) => error);
  assert(error instanceof InformerdError);
  assert.deepEqual([error.code, error.state?.stale], ["NOT_FOUND", false]);
  await assert.rejects(cache.getOrUndefined("gizmos", "a"), { code: "FAILED_PRECONDITION" });
});

test("an integer above 2^53 is rounded in the body and exact in the text", async () => {
  const kind = { apiVersion: "apps/v1", kind: "ControllerRevision" };
  create({ ...kind, metadata: { namespace, name: "big" }, revision: 1, data: {} });
  kubectl(`patch -n ${namespace} controllerrevision big -p {"revision":9007199254740993}`);
  const found = await cache.get("controllerrevisions", "big", { namespace, fields: ["revision"] });
  assert.equal(found.body.revision, 2 ** 53);
  assert.match(found.json, /"revision":9007199254740993\b/);
});

test("an object decodes into the official model", async () => {
  const { json } = await cache.get("configmaps", "a", { namespace });
  assert(loadYaml<V1ConfigMap>(json).metadata?.creationTimestamp instanceof Date);
});

test("the official client sends a finalizer's patch, and its models make one", async () => {
  const config = new KubeConfig();
  config.loadFromDefault();
  const core = config.makeApiClient(CoreV1Api);
  const key = { namespace: newNamespace(), name: "held" };
  create(configMap(key.namespace, key.name));
  const cached = await eventually(() => cache.getOrUndefined("configmaps", key.name, key));
  const add = addFinalizerPatch(cached, "example.com/ours");
  const held = await core.patchNamespacedConfigMap({ ...key, body: add });
  assert.deepEqual(held.metadata?.finalizers, ["example.com/ours"]);
  const remove = removeFinalizerPatch(held, "example.com/ours");
  const freed = await core.patchNamespacedConfigMap({ ...key, body: remove });
  assert.equal(freed.metadata?.finalizers, undefined);
});

test("the official model is a selector, and a value of another shape is refused", async () => {
  const labelSelector = new V1LabelSelector();
  labelSelector.matchLabels = { "kubernetes.io/metadata.name": namespace };
  labelSelector.matchExpressions = undefined;
  const { objects } = await cache.list("namespaces", { labelSelector });
  assert.deepEqual(
    objects.map(({ name }) => name),
    [namespace],
  );

  for (const [wrong, message] of [
    [{ app: "web" }, /has the field 'app'/],
    [["app=web"], /the selector must be an object/],
    [{ matchLabels: new Map([["app", "web"]]) }, /matchLabels must be an object/],
    [{ matchLabels: { app: undefined } }, /undefined is not a valid label value/],
    [{ matchExpressions: [null] }, /an expression must be an object/],
    [{ matchExpressions: [{ key: "app", operator: "In", values: "web" }] }, /must be an array/],
  ] as const) {
    const listing = cache.list("namespaces", { labelSelector: wrong as LabelSelector });
    await assert.rejects(listing, {
      code: "INVALID_ARGUMENT",
      reason: "INVALID_SELECTOR",
      message,
    });
  }
});

test("a missing body is an error and not an empty one", async () => {
  const found = await cache.get("configmaps", "a", { namespace, keysOnly: true });
  assert.throws(() => found.body, /has no body/);
});

test("leaving a watch or aborting it ends its stream", async () => {
  const stop = new AbortController();
  const left = cache.watch("configmaps", { namespace });
  const aborted = cache.watch("configmaps", { namespace, skipInitial: true, signal: stop.signal });
  await Promise.all([left.next(), aborted.next()]);
  const watchers = async () => (await cache.status()).caches.reduce((n, c) => n + c.watchers, 0);
  assert.equal(await watchers(), 2);
  await left.return();
  stop.abort(new Error("enough"));
  await assert.rejects(aborted.next(), /enough/);
  await eventually(async () => (await watchers()) === 0);
});

test("a new watch waits for a sidecar that is full, and fails if it can't be fresh", async (t) => {
  const config = `${newFolder()}/config.yaml`;
  writeFileSync(config, "limits: {maxStreams: 1}");
  const sidecar = await startSidecar("127.0.0.1:0", "--on-demand", "--config", config);
  t.after(() => sidecar.stop());
  const warn = t.mock.fn();
  const cache = new Client({ address: sidecar.address, logger: { ...logger, warn } });
  t.after(() => cache.close());
  const first = cache.watch("configmaps", { namespace });
  await first.next();
  const second = cache.watch("configmaps", { namespace });
  const waiting = second.next();
  await eventually(() => warn.mock.callCount());
  await first.return();
  assert.equal((await waiting).value?.object?.name, "a");
  await second.return();

  const ahead = cache.watch("configmaps", { namespace, minResourceVersion: "999999999" });
  await assert.rejects(ahead.next(), { code: "UNAVAILABLE" });
});

test("a refusal reaches whoever waits for an informer's sync", async () => {
  const informer = cache.inform("configmaps", { labelSelector: "a b" });
  await assert.rejects(informer.waitForSync(), { code: "INVALID_ARGUMENT" });
});

test("a failing handler is logged, and resyncs go on", async () => {
  const stop = new AbortController();
  const failure = new Error("no");
  const informer = cache.inform("configmaps", {
    namespace,
    resyncPeriodMs: 1000,
    signal: stop.signal,
    onAdd: () => Promise.reject(failure),
    onUpdate: (old, updated) => stop.abort(old === updated),
  });
  await informer.done;
  assert.equal(stop.signal.reason, true);
  assert.equal(logger.error.mock.calls.at(-1)?.arguments[1], failure);
});

test("skipInitial still learns of a delete while the sidecar was down", async (t) => {
  const namespace = newNamespace();
  create(configMap(namespace, "kept"), configMap(namespace, "gone"));
  const address = `unix://${newFolder()}/sock`;
  const cache = new Client({ address, logger });
  t.after(() => cache.close());
  const seen: string[] = [];
  const informer = cache.inform("configmaps", {
    namespace,
    skipInitial: true,
    onAdd: ({ name }) => seen.push(`${name} added`),
    onDelete: ({ name }, reason) => seen.push(`${name} ${reason}`),
  });
  let sidecar = await startSidecar(address);
  t.after(() => sidecar.stop());
  await informer.waitForSync();
  await sidecar.stop();
  await eventually(() => informer.state === undefined);
  kubectl(`delete -n ${namespace} configmap gone`);
  sidecar = await startSidecar(address);
  await eventually(() => seen.length);
  assert.deepEqual(seen, ["gone INFERRED"]);
});

test("an object of a namespace that is left out may still exist", async (t) => {
  const folder = newFolder();
  const [address, config] = [`unix://${folder}/sock`, `${folder}/config.yaml`];
  writeFileSync(config, "caches: [{resource: configmaps, namespaces: [default]}]");
  const cache = new Client({ address, logger });
  t.after(() => cache.close());
  const seen: string[] = [];
  const informer = cache.inform("configmaps", {
    namespace,
    cachedScope: true,
    onDelete: ({ name }, reason) => seen.push(`${name} ${reason}`),
  });
  let sidecar = await startSidecar(address);
  t.after(() => sidecar.stop());
  await informer.waitForSync();
  await sidecar.stop();
  sidecar = await startSidecar(address, "--config", config);
  await eventually(() => seen.length);
  assert.deepEqual(seen, ["a LEFT_SCOPE"]);
});

test("every way for a handler to go wrong is a retry", async () => {
  const stop = new AbortController();
  const attempts: number[] = [];
  const primary = { resource: "configmaps", namespace };
  await cache.runController({ queue: "wrong", primary, signal: stop.signal }, (item) => {
    attempts.push(item.attempt);
    if (item.attempt === 1) throw Object.create(null);
    if (item.attempt === 2) throw new Error("not UTF-8: \udcff");
    if (item.attempt === 3) return { requeueAfterMs: NaN };
    if (item.attempt === 4) item.deleted({ apiVersion: "v1", kind: "Status", metadata: {} });
    stop.abort();
  });
  assert.deepEqual(attempts, [1, 2, 3, 4, 5]);
});
