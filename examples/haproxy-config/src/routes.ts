/** Joins Services, EndpointSlices and Nodes, by index lookups that fetch only the fields it reads. */

import { isIP } from "node:net";
import type { CachedObject, Client } from "informerd";

export const NAMESPACES = { resource: "namespaces", labelSelector: "example.com/expose" };
const PORT = "example.com/port";

/**
 * The fields of a Node that matter. With the Ready condition's timestamps, every heartbeat would
 * count as a change.
 */
export const NODE_FIELDS = [
  "spec.unschedulable",
  "status.addresses",
  'status.conditions[?(@.type=="Ready")].status',
];

export interface Route {
  name: string;
  created: string;
  /** The annotation's text, unchecked. */
  port: string;
  servers: Server[];
}

export interface Server {
  ip: string;
  port: number;
  /** Its node is cordoned or not ready, so it gets no new connections. */
  draining: boolean;
}

interface Service {
  metadata: { creationTimestamp: string; annotations?: Record<string, string> };
  spec?: { ports?: { name?: string; protocol: string; nodePort?: number }[] };
}

interface Slice {
  ports?: { name?: string; port?: number }[] | null;
  endpoints?: { addresses: string[]; nodeName?: string; conditions?: { ready?: boolean } }[] | null;
}

interface Node {
  spec?: { unschedulable?: boolean };
  status?: {
    addresses?: { type: string; address: string }[];
    conditions?: { type: string; status: string }[];
  };
}

export async function routes(cache: Client, signal: AbortSignal): Promise<Route[]> {
  /** The objects with any of `values` in an index. With no values there are none. */
  async function lookUp<T>(
    resource: string,
    index: string,
    values: string[],
    fields: string[],
    namespace?: string,
  ) {
    if (values.length === 0) return [];
    const options = { namespace, fields, signal };
    return (await cache.getByIndex<T>(resource, index, values, options)).objects;
  }

  async function servers({ namespace, name, body }: CachedObject<Service>): Promise<Server[]> {
    const port = body.spec?.ports?.find(({ protocol }) => protocol === "TCP");
    if (!port) return [];
    const byService = "label:kubernetes.io/service-name";
    const slices = await lookUp<Slice>(
      "endpointslices",
      byService,
      [name],
      ["ports", "endpoints"],
      namespace,
    );
    const ready = slices.flatMap(({ body: { ports, endpoints } }) => {
      const target = ports?.find(({ name }) => (name ?? "") === (port.name ?? ""))?.port;
      const up = endpoints?.filter(({ conditions }) => conditions?.ready !== false) ?? [];
      return target
        ? up.map(({ addresses, nodeName }) => ({ ip: addresses[0], target, nodeName }))
        : [];
    });
    const names = [...new Set(ready.flatMap(({ nodeName }) => nodeName ?? []))];
    const fields = ["spec.unschedulable", "status.addresses", "status.conditions"];
    const found = await lookUp<Node>("nodes", ".metadata.name", names, fields);
    const nodes = new Map<string | undefined, Node>(found.map((node) => [node.name, node.body]));

    return ready.flatMap(({ ip, target, nodeName }) => {
      const { spec, status } = nodes.get(nodeName) ?? {};
      // A Service with a node port is reached through the nodes that run it, any other directly.
      if (port.nodePort) ip = status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
      const unready = status?.conditions?.some((c) => c.type === "Ready" && c.status !== "True");
      const draining = Boolean(spec?.unschedulable || unready);
      return ip && isIP(ip) ? { ip, port: port.nodePort ?? target, draining } : [];
    });
  }

  const { resource, labelSelector } = NAMESPACES;
  const exposed = await cache.list(resource, { labelSelector, keysOnly: true, signal });
  const names = exposed.objects.map(({ name }) => name);
  const fields = ["metadata.creationTimestamp", `metadata.annotations['${PORT}']`, "spec.ports"];
  const found: Route[] = [];
  for (const service of await lookUp<Service>("services", "namespace", names, fields)) {
    const { creationTimestamp: created, annotations } = service.body.metadata;
    const port = annotations?.[PORT];
    if (port === undefined) continue;
    const name = `${service.namespace}.${service.name}`;
    found.push({ name, created, port, servers: await servers(service) });
  }
  return found;
}
