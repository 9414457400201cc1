import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test, type TestContext } from "node:test";
import { Client, TerminalError } from "informerd";
import { create, eventually, newNamespace, startSidecar } from "./cluster.js";

const namespace = newNamespace();
create({ apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name: "a" } });
const primary = { resource: "configmaps", namespace };
const sidecar = await startSidecar();
after(() => sidecar.stop());

/** A client with the default logger, and the lines that it writes to the console. */
function connect(t: TestContext) {
  const log: string[] = [];
  for (const level of ["warn", "error"] as const) {
    t.mock.method(console, level, (line: string) => log.push(line));
  }
  const cache = new Client({ address: sidecar.address });
  t.after(() => cache.close());
  return { cache, log };
}

test("a handler that overruns keeps its key until it ends, and is retried whatever it says", async (t) => {
  const { cache, log } = connect(t);
  const stop = new AbortController();
  const seen: unknown[] = [];
  const options = { queue: "slow", primary, itemTimeoutMs: 500, signal: stop.signal };
  await cache.runController(options, async ({ attempt, signal }) => {
    if (attempt > 2) return stop.abort();
    await once(signal, "abort");
    const queue = (await cache.status()).queues.find(({ name }) => name === "slow");
    seen.push([attempt, signal.reason.code, queue?.inFlight]);
    if (attempt === 2) throw new TerminalError("too late to count");
  });
  assert.deepEqual(seen, [
    [1, "DEADLINE_EXCEEDED", 1n],
    [2, "DEADLINE_EXCEEDED", 1n],
  ]);
  assert.match(log.join("\n"), /attempt 1 at .*\/a failed: .*itemTimeoutMs/);
});

test("leadership is logged, and a callback that fails does not stop the controller", async (t) => {
  const { cache, log } = connect(t);
  const stop = new AbortController();
  const onLeading = (leading: boolean) => Promise.reject(`got ${leading}`);
  const options = { queue: "led", primary, singleActive: true, onLeading, signal: stop.signal };
  await cache.runController(options, () => stop.abort());
  await eventually(() => log.length >= 4);
  assert.deepEqual(log, [
    "informerd: queue led: started leading",
    "informerd: queue led: onLeading failed 'got true'",
    "informerd: queue led: stopped leading",
    "informerd: queue led: onLeading failed 'got false'",
  ]);
});

test("the console gets an error's stack, with its message and its cause escaped", async (t) => {
  const { cache, log } = connect(t);
  const stop = new AbortController();
  await cache.runController({ queue: "loud", primary, signal: stop.signal }, () => {
    stop.abort();
    throw new Error("one\ntwo\x1b[2J", { cause: new Error("three\rfour\u009b") });
  });
  const [first, ...frames] = log.join("\n").split("\n");
  assert.match(first ?? "", /failed Error: one\\ntwo\\u001b\[2J$/);
  assert.match(frames[0] ?? "", /controller\.test\.js/);
  assert(frames.every((frame) => /^ +at /.test(frame)));
  assert.match(frames.join(""), /three\\u000dfour\\u009b/);
});
