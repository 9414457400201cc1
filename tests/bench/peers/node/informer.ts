// The Node client's informer, which indexes by namespace alone.
// It speaks the protocol in driver/contenders.py.

import { createInterface } from "node:readline";
import { CoreV1Api, KubeConfig, makeInformer } from "@kubernetes/client-node";

const expected = Number(process.argv[2]);
const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const informer = makeInformer(config, "/api/v1/pods", () => api.listPodForAllNamespaces());

let events = 0;
informer.on("update", () => {
  if (++events === expected) console.log("{}");
});
informer.on("error", (error) => {
  console.error(error);
  process.exit(1);
});
await informer.start();
console.log("{}");

createInterface({ input: process.stdin }).on("line", () => {
  const pods = informer.list();
  const versions = pods.reduce((sum, pod) => sum + Number(pod.metadata?.resourceVersion), 0);
  console.log(JSON.stringify({ objects: pods.length, versions }));
});
