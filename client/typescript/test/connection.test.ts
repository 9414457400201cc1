import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { renameSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { Client } from "informerd";
import {
  eventually,
  freeAddress,
  kubectl,
  newFolder,
  newNamespace,
  startSidecar,
} from "./cluster.js";

test("bad settings are refused at once", () => {
  const address = "127.0.0.1:7411";
  const empty = `${newFolder()}/empty`;
  writeFileSync(empty, "");
  assert.throws(() => new Client({ address: `http://${address}` }), /neither host:port nor unix/);
  assert.throws(() => new Client({ address, tokenFile: empty }), /plaintext/);
  assert.throws(() => new Client({ address, caFile: empty }), /does not hold a PEM certificate/);
});

test("a call that waits for the sidecar ends with its timeout, signal or client", async (t) => {
  const logger = { warn: t.mock.fn(), error: t.mock.fn() };
  const cache = new Client({ address: `unix://${newFolder()}/sock`, logger });
  const timedOut = { code: "UNAVAILABLE", message: /no informerd at unix:/ };
  await assert.rejects(cache.status({ timeoutMs: 1000 }), timedOut);
  await assert.rejects(cache.status({ signal: AbortSignal.timeout(100) }), {
    name: "TimeoutError",
  });
  logger.warn.mock.resetCalls();
  const waiting = cache.status();
  await eventually(() => logger.warn.mock.callCount());
  cache.close();
  await assert.rejects(waiting, { code: "CANCELLED" });
});

/** Writes a new CA to ca.crt, and a server's key pair from it to tls.key and tls.crt. */
function issueCertificate(cwd: string) {
  for (const rest of [
    "-subj /CN=ca -keyout ca.key -out ca.crt",
    "-subj /CN=informerd -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key " +
      "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
  ]) {
    const args = `req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 ${rest}`;
    execFileSync("openssl", args.split(" "), { cwd, stdio: "pipe" });
  }
}

test("the token and the CA are read again as they rotate", async (t) => {
  const namespace = newNamespace();
  const create = (what: string) => kubectl(`-n ${namespace} create ${what}`);
  create("serviceaccount reader");
  create("role reader --verb=get,list,watch --resource=configmaps");
  create(`rolebinding reader --role=reader --serviceaccount=${namespace}:reader`);
  const folder = newFolder();
  const [caFile, tokenFile] = [`${folder}/trusted.crt`, `${folder}/token`];
  const flags = ["--auth", "--tls-cert", `${folder}/tls.crt`, "--tls-key", `${folder}/tls.key`];
  issueCertificate(folder);
  renameSync(`${folder}/ca.crt`, caFile);
  writeFileSync(tokenFile, "expired");
  let sidecar = await startSidecar(await freeAddress(), ...flags);
  t.after(() => sidecar.stop());
  const logger = { warn: t.mock.fn(), error: t.mock.fn() };
  const cache = new Client({ address: sidecar.address, caFile, tokenFile, logger });
  t.after(() => cache.close());
  const list = (timeoutMs?: number) => cache.list("configmaps", { namespace, timeoutMs });

  await assert.rejects(list(), { code: "UNAUTHENTICATED" });
  writeFileSync(tokenFile, create("token reader --audience=informerd"));
  assert.deepEqual((await list()).objects, []);

  await sidecar.stop();
  issueCertificate(folder);
  sidecar = await startSidecar(sidecar.address, ...flags);
  await assert.rejects(list(1000), { code: "UNAVAILABLE" });
  logger.warn.mock.resetCalls();
  const waiting = list();
  await eventually(() => logger.warn.mock.callCount());
  renameSync(`${folder}/ca.crt`, caFile);
  assert.deepEqual((await waiting).objects, []);
});
