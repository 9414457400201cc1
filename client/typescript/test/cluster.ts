/** A real sidecar on the control plane that `testenv` started, and a way to change that cluster. */

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn, type SpawnOptions } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 60_000;

/** Returns the first truthy value of `check`. */
export async function eventually<T>(check: () => T | Promise<T>): Promise<NonNullable<T>> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const value = await check();
    if (value) return value;
    assert(Date.now() < deadline, `this never held: ${String(check)}`);
    await sleep(50);
  }
}

export function kubectl(command: string, body?: object): string {
  // Outside testenv this fails, before anything can reach the developer's own cluster.
  assert(process.env.TESTENV_ETCD, "run these tests with make, which starts a control plane");
  const input = body && JSON.stringify(body);
  return execFileSync("kubectl", command.split(" "), { input, encoding: "utf8" });
}

export function create(...items: object[]): void {
  kubectl("create --validate=false -f-", { apiVersion: "v1", kind: "List", items });
}

export function newNamespace(labels: Record<string, string> = {}): string {
  const name = `ts-${randomUUID().slice(0, 8)}`;
  create({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
  return name;
}

const cleanups: (() => unknown)[] = [];
process.on("exit", () => cleanups.forEach((cleanup) => cleanup()));

/** A folder that is removed when the tests end. */
export function newFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "informerd-"));
  cleanups.push(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export interface Running {
  process: ChildProcess;
  stderr(): string;
  /** Signals the process, and returns its exit code. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

export function start(program: string, args: string[], options: SpawnOptions = {}): Running {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "inherit", "pipe"] });
  const closed = once(child, "close");
  let stderr = "";
  child.stderr.on("data", (chunk) => (stderr += String(chunk)));
  cleanups.push(() => child.kill("SIGKILL"));
  return {
    process: child,
    stderr: () => stderr,
    async stop(signal = "SIGKILL") {
      child.kill(signal);
      await closed;
      return child.exitCode;
    },
  };
}

/**
 * An address for a server that starts again. Its port is below those that the kernel hands out, so
 * no connection takes it while the server is down.
 */
export function freeAddress(): Promise<string> {
  return eventually(async () => {
    const port = randomInt(12_000, 32_000);
    const probe = createServer().listen(port, "127.0.0.1");
    try {
      await once(probe, "listening");
    } catch {
      return undefined;
    }
    await once(probe.close(), "close");
    return `127.0.0.1:${String(port)}`;
  });
}

export async function startSidecar(listen = "127.0.0.1:0", ...flags: string[]) {
  assert(process.env.INFORMERD_BIN, "run these tests with make, which builds the sidecar");
  const sidecar = start(process.env.INFORMERD_BIN, ["serve", "--listen", listen, ...flags]);
  const address = await eventually(() => {
    assert.equal(sidecar.process.exitCode, null, sidecar.stderr());
    return /listening on (\S+)\s/.exec(sidecar.stderr())?.[1];
  });
  return { ...sidecar, address };
}
