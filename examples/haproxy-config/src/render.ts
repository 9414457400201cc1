/** Renders routes in HAProxy's syntax. The same routes, in any order, give the same text. */

import type { Route, Server } from "./routes.js";

const HEALTH_PORT = 8404;

// HAProxy refuses a config with no listener. The health check ensures that there is one.
const PREAMBLE = `# Written by haproxy-config. Changes will be lost.
defaults
  mode tcp
  timeout connect 5s
  timeout client 1m
  timeout server 1m

frontend health
  mode http
  bind :${HEALTH_PORT}
  monitor-uri /healthz
`;

export function render(routes: Route[]): string {
  // The oldest claim to a port wins, so that a newcomer can't take the traffic of another.
  const age = ({ created, name }: Route) => `${created} ${name}`;
  const taken = new Set([HEALTH_PORT]);
  const sections = routes
    .toSorted((a, b) => (age(a) < age(b) ? -1 : 1))
    .map(({ name, port: text, servers }) => {
      const port = /^\d+$/.test(text) ? Number(text) : 0;
      if (port < 1 || port > 65535) return `# ${name} is left out: its port is not valid\n`;
      if (taken.has(port)) return `# ${name} is left out: port ${port} is taken\n`;
      taken.add(port);
      return `listen ${name}\n  bind :${port}\n${serverLines(servers)}`;
    });
  return [PREAMBLE, ...sections].join("\n");
}

function serverLines(servers: Server[]): string {
  // An endpoint can be in two slices, and a node can run two endpoints.
  const draining = new Map<string, boolean>();
  for (const server of servers) {
    const address = `${server.ip}:${server.port}`;
    draining.set(address, server.draining && draining.get(address) !== false);
  }
  return [...draining]
    .map(([at, drain]) => `  server ${at} ${at} check${drain ? " weight 0" : ""}\n`)
    .sort()
    .join("");
}
