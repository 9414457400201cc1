import assert from "node:assert/strict";
import { test } from "node:test";
import { addFinalizerPatch, isTerminating, removeFinalizerPatch } from "informerd";
import type { Item, JsonPatch, Written } from "informerd";
import { testItem } from "informerd/testing";

interface Effects {
  patch(item: Item, body: JsonPatch): Promise<Written>;
  dropBackup(name: string): Promise<void>;
}

async function reconcile(item: Item, effects: Effects) {
  const { object } = item;
  if (!object) return;
  const change = isTerminating(object) ? removeFinalizerPatch : addFinalizerPatch;
  const patch = change(object, "example.com/backup");
  if (!patch) return;
  if (isTerminating(object)) await effects.dropBackup(item.name);
  item.wrote(await effects.patch(item, patch));
}

test("a new object gets the finalizer", async (t) => {
  const item = testItem({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" } });
  const patch = t.mock.fn<Effects["patch"]>(async () => item.object!.body);
  await reconcile(item, { patch, dropBackup: () => assert.fail("the backup must stay") });
  assert.deepEqual(patch.mock.calls[0]?.arguments[1].at(-1)?.value, ["example.com/backup"]);
  assert.equal(item.writes.length, 1);
});
