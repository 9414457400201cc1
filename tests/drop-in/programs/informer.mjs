// Prints the events that the Node client's informer gets for a namespace's ConfigMaps.

import console from "node:console";
import { argv } from "node:process";
import { setTimeout } from "node:timers";
import { CoreV1Api, KubeConfig, makeInformer } from "@kubernetes/client-node";

function report({ metadata }, value) {
  if (metadata.labels) console.log(metadata.name, value ?? metadata.labels.value);
}

const namespace = argv[2];
const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const maps = makeInformer(config, `/api/v1/namespaces/${namespace}/configmaps`, () =>
  api.listNamespacedConfigMap({ namespace }),
);
maps.on("add", (map) => report(map));
maps.on("update", (map) => report(map));
maps.on("delete", (map) => report(map, "gone"));
// The informer stops at an error, and its program must start it again.
maps.on("error", (error) => {
  console.error(error.message);
  setTimeout(() => maps.start(), 500);
});
await maps.start();
