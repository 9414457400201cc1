import assert from "node:assert/strict";
import { test } from "node:test";
import { addFinalizerPatch, hasFinalizer, type Reconcile, removeFinalizerPatch } from "informerd";
import { testItem } from "informerd/testing";

const manifest = { apiVersion: "v1", kind: "Pod", metadata: { namespace: "shop", name: "a" } };

test("an item from a manifest has an identity, and keeps what its reconciler notes", async () => {
  const child = { apiVersion: "v1", kind: "Secret", metadata: { resourceVersion: "7" } };
  const reconcile: Reconcile = ({ object, attempt, wrote, deleted }) => {
    assert.equal(wrote(child), child);
    deleted(object!);
    return { requeueAfterMs: attempt * 1000 };
  };
  const item = testItem(manifest, { attempt: 3 });
  assert.deepEqual(await reconcile(item), { requeueAfterMs: 3000 });
  const metadata = { namespace: "shop", name: "a", uid: item.object?.uid, resourceVersion: "1" };
  assert.deepEqual(item.writes, [child]);
  assert.deepEqual(item.deletes, [{ ...manifest, metadata }]);
  assert.deepEqual(manifest.metadata, { namespace: "shop", name: "a" });
});

test("an item can be absent, triggered and cancelled", () => {
  const triggers = [{ cause: "RESYNC", source: "", resource: "", namespace: "", name: "" }];
  const item = testItem(manifest, { absent: "NOT_FOUND", triggers, signal: AbortSignal.abort() });
  assert.deepEqual([item.namespace, item.name, item.absent], ["shop", "a", "NOT_FOUND"]);
  assert.deepEqual([item.object, item.triggers, item.signal.aborted], [undefined, triggers, true]);
});

test("a test item refuses what a real one would", () => {
  assert.throws(() => testItem({ kind: "Pod" }), /no metadata.name/);
  const item = testItem(manifest);
  assert.throws(() => item.wrote(manifest), /can't note a write of this Pod/);
  assert.throws(() => item.deleted({ apiVersion: "v1", kind: "Status" }), /this Status/);
  assert.deepEqual([item.writes, item.deletes], [[], []]);
});

test("the finalizer helpers take a plain body, leave it unchanged, and need its UID", () => {
  const { body } = testItem({ metadata: { name: "a", finalizers: ["x", "y", "x"] } }).object!;
  assert.equal(hasFinalizer(body, "y"), true);
  assert.deepEqual(removeFinalizerPatch(body, "x")?.at(-1)?.value, ["y"]);
  assert.deepEqual(addFinalizerPatch(body, "z")?.at(-1)?.value, ["x", "y", "x", "z"]);
  assert.deepEqual(body.metadata.finalizers, ["x", "y", "x"]);
  assert.throws(() => addFinalizerPatch({ metadata: {} }, "x"), /no metadata.uid/);
});
