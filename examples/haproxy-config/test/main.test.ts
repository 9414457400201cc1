/** The program and its sidecar against a real apiserver, with only the rights in manifests/. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import * as cluster from "../../../client/typescript/build/cluster.js";

const { create, eventually, kubectl, newFolder, newNamespace, start, startSidecar } = cluster;

function node(name: string, address: string) {
  const status = { addresses: [{ type: "InternalIP", address }] };
  return { apiVersion: "v1", kind: "Node", metadata: { name }, status };
}

function service(namespace: string, name: string, port: string, nodePort?: number) {
  const metadata = { namespace, name, annotations: { "example.com/port": port } };
  const spec = { type: nodePort ? "NodePort" : "ClusterIP", ports: [{ port: 80, nodePort }] };
  return { apiVersion: "v1", kind: "Service", metadata, spec };
}

function slice(namespace: string, of: string, ...at: [string, string, boolean?][]) {
  return {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { namespace, generateName: of, labels: { "kubernetes.io/service-name": of } },
    addressType: at[0]?.[0].includes(":") ? "IPv6" : "IPv4",
    ports: [{ port: 8080 }],
    endpoints: at.map(([ip, nodeName, ready]) => ({
      addresses: [ip],
      nodeName,
      conditions: { ready },
    })),
  };
}

function accountKubeconfig(path: string): string {
  kubectl("apply -f manifests");
  const config = JSON.parse(kubectl("config view --flatten --minify -ojson")) as {
    users: object[];
  };
  const token = kubectl("create token -n haproxy-config haproxy-config").trim();
  config.users = config.users.map((user) => ({ ...user, user: { token } }));
  writeFileSync(path, JSON.stringify(config));
  return path;
}

test("the config follows the cluster, and HAProxy accepts every version of it", async (t) => {
  const folder = newFolder();
  const file = `${folder}/haproxy.cfg`;
  const sidecar = await startSidecar(
    "127.0.0.1:0",
    "--kubeconfig",
    accountKubeconfig(`${folder}/kc`),
  );
  t.after(() => sidecar.stop());
  // `haproxy -c` stands in for the reload. It reads the file, and opens no socket.
  const check = ["-c", "-f", file];
  const env = { ...process.env, INFORMERD_ADDRESS: sidecar.address };
  let program = start("node", ["dist/main.js", file, "haproxy", ...check], { env });
  t.after(() => program.stop());
  const config = () => (existsSync(file) ? readFileSync(file, "utf8") : "");

  /** Waits until these are the lines that follow the preamble. */
  async function expect(...lines: string[]) {
    const found = () => config().split("/healthz\n")[1]?.split("\n").filter(Boolean);
    await eventually(() => found()?.join() === lines.join()).catch(() =>
      assert.deepEqual(found(), lines, program.stderr()),
    );
    execFileSync("haproxy", check);
  }
  const server = (at: string, rest = "") => `  server ${at} ${at} check${rest}`;

  await expect();

  const [shop, hidden] = [newNamespace({ "example.com/expose": "" }), newNamespace()];
  create(
    node("n1", "192.0.2.1"),
    node("n2", "192.0.2.2"),
    service(shop, "api", "8001"),
    slice(
      shop,
      "api",
      ["198.51.100.2", "n2"],
      ["198.51.100.1", "n1"],
      ["198.51.100.3", "n1", false],
    ),
    slice(shop, "api", ["198.51.100.2", "n2"]),
    slice(shop, "api", ["2001:db8::1", "n1"]),
    service(shop, "web", "8002", 30080),
    slice(shop, "web", ["198.51.100.4", "n2"], ["198.51.100.5", "n2"]),
    service(shop, "x-late", "8001"),
    service(shop, "y-odd", "80\n  nonsense"),
    service(hidden, "api", "8003"),
    slice(hidden, "api", ["198.51.100.9", "n1"]),
  );
  const shopLines = (n2 = "") => [
    `listen ${shop}.api`,
    "  bind :8001",
    server("198.51.100.1:8080"),
    server("198.51.100.2:8080", n2),
    server("2001:db8::1:8080"),
    `listen ${shop}.web`,
    "  bind :8002",
    server("192.0.2.2:30080", n2),
    `# ${shop}.x-late is left out: port 8001 is taken`,
    `# ${shop}.y-odd is left out: its port is not valid`,
  ];
  await expect(...shopLines());

  kubectl("cordon n2");
  await expect(...shopLines(" weight 0"));

  // Another process, which never saw the earlier changes, writes the same bytes.
  const before = config();
  assert.equal(await program.stop("SIGTERM"), 0);
  assert.doesNotMatch(program.stderr(), /failed/);
  writeFileSync(file, "");
  program = start("node", ["dist/main.js", file], { env });
  assert.equal(await eventually(config), before);

  kubectl(`label namespace ${shop} example.com/expose-`);
  await expect();
  kubectl(`label namespace ${hidden} example.com/expose=`);
  await expect(`listen ${hidden}.api`, "  bind :8003", server("198.51.100.9:8080"));
  kubectl(`delete -n ${hidden} endpointslices --all --wait=false`);
  await expect(`listen ${hidden}.api`, "  bind :8003");
});
