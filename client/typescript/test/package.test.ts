import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client } from "informerd";
import { eventually, kubectl, newFolder, newNamespace, start, startSidecar } from "./cluster.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const sidecar = await startSidecar();
const env = { ...process.env, INFORMERD_ADDRESS: sidecar.address };
after(() => sidecar.stop());

function run(cwd: string, program: string, ...args: string[]): string {
  return execFileSync(program, args, { cwd, env, encoding: "utf8" }).trim();
}

for (const source of ["folder", "tarball"]) {
  test(`it installs from its ${source} and works`, () => {
    const app = newFolder();
    writeFileSync(`${app}/package.json`, "{}");
    const from = source === "folder" ? root : `./${run(app, "npm", "pack", "--silent", root)}`;
    run(app, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", from);
    const program = `
      const { Client } = require("informerd");
      const { testItem } = require("informerd/testing");
      new Client()
        .get("namespaces", "default")
        .then(({ body }) => console.log(testItem(body).object.body.kind));`;
    assert.equal(run(app, "node", "--eval", program), "Namespace");
    assert.match(readFileSync(`${app}/node_modules/informerd/dist/index.d.ts`, "utf8"), /Client/);
  });
}

test("the README's unit test is the one that runs here", () => {
  const source = readFileSync(`${root}/test/readme.test.ts`, "utf8");
  assert(readFileSync(`${root}/README.md`, "utf8").includes(source));
});

test("the README's controller works, and stops on SIGTERM", async (t) => {
  const shown = /```ts\n(.*?)```/s.exec(readFileSync(`${root}/README.md`, "utf8"))?.[1] ?? "";
  assert.equal(shown, readFileSync(`${root}/test/readme.ts`, "utf8"));
  assert(shown.trim().split("\n").length <= 20);

  const namespace = newNamespace({ team: "web" });
  const controller = start("node", [`${root}/build/readme.js`], { env });
  t.after(() => controller.stop());
  const cache = new Client({ address: sidecar.address });
  const quota = (goneUid?: string) => {
    assert.equal(controller.process.exitCode, null, controller.stderr());
    return cache.getOrUndefined("resourcequotas", "team", { namespace, goneUid });
  };
  const first = await eventually(() => quota());
  assert.deepEqual(first.body.spec, { hard: { pods: "50" } });
  kubectl(`delete -n ${namespace} resourcequota team --wait=false`);
  assert.notEqual((await eventually(() => quota(first.uid))).uid, first.uid);
  assert.equal(await controller.stop("SIGTERM"), 0);
});
