import { CoreV1Api, KubeConfig, type V1Namespace } from "@kubernetes/client-node";
import { Client } from "informerd";

const config = new KubeConfig();
config.loadFromDefault();
const [core, cache, stop] = [config.makeApiClient(CoreV1Api), new Client(), new AbortController()];
process.once("SIGTERM", () => stop.abort());

const primary = { resource: "namespaces", labelSelector: "team" };
const options = { queue: "quotas", primary, owns: ["resourcequotas"], signal: stop.signal };
await cache.runController<V1Namespace>(options, async ({ name, object, signal, wrote }) => {
  if (!object || object.body.metadata?.deletionTimestamp) return;
  if (await cache.getOrUndefined("resourcequotas", "team", { namespace: name, signal })) return;
  const owner = { apiVersion: "v1", kind: "Namespace", name, uid: object.uid, controller: true };
  const metadata = { name: "team", ownerReferences: [owner] };
  const body = { metadata, spec: { hard: { pods: "50" } } };
  wrote(await core.createNamespacedResourceQuota({ namespace: name, body }));
});
