/** Keeps an HAProxy config current: `main.js FILE [RELOAD-COMMAND...]`. */

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { rename, writeFile } from "node:fs/promises";
import { promisify } from "node:util";
import { Client } from "informerd";
import { render } from "./render.js";
import { NAMESPACES, NODE_FIELDS, routes } from "./routes.js";

const [file, reload, ...reloadArgs] = process.argv.slice(2);
if (!file) {
  console.error("usage: main.js FILE [RELOAD-COMMAND...]");
  process.exit(2);
}

const stop = new AbortController();
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stop.abort());

// Every change maps to one key, so a burst of them is one rebuild. No namespace has a dot in its name.
const key = { name: "haproxy.cfg" };
// Each process has a file of its own to write, so it must not share its keys with another.
const queue = `haproxy-config-${randomUUID()}`;
const nodes = { resource: "nodes", changed: NODE_FIELDS };
const watches = ["services", "endpointslices", nodes].map((source) => ({ source, key }));

const cache = new Client();
let applied = "";
await cache.runController(
  { queue, primary: NAMESPACES, watches, signal: stop.signal },
  async ({ name, signal }) => {
    if (name !== key.name) return cache.enqueue(queue, key.name, { signal });
    const config = render(await routes(cache, signal));
    if (config === applied) return;
    applied = "";
    await writeFile(`${file}.new`, config);
    await rename(`${file}.new`, file);
    if (reload) await promisify(execFile)(reload, reloadArgs, { signal });
    applied = config;
    console.error(`wrote ${file}`);
  },
);
