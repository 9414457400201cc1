/**
 * The sidecar's address, the client's credentials, and the gRPC channel made from them.
 *
 * The CA file and the token file are read again for each call. gRPC fixes a channel's CA when the
 * channel is made, so a new CA gets a new channel, and streams on the old one run on.
 */

import { readFileSync } from "node:fs";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { DescMessage, DescMethod, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { InformerdError } from "./errors.js";
import { escaping, type Logger } from "./log.js";
import { bearer, Rotation } from "./rotation.js";

export interface ClientOptions {
  /** `host:port` or `unix:///path`. Default: `INFORMERD_ADDRESS`, else `127.0.0.1:7411`. */
  address?: string;
  /** Turns TLS on. Default: `INFORMERD_CA_FILE`. */
  caFile?: string;
  /** Holds a bearer token. Default: `INFORMERD_TOKEN_FILE`. */
  tokenFile?: string;
  /** Logs lost connections, changes of leadership and failed handlers. Default: `console`. */
  logger?: Logger;
}

export type Method<I extends DescMessage, O extends DescMessage> = DescMethod & {
  input: I;
  output: O;
};

/** One call. On the wire every kind of RPC is a two-way stream, so this serves them all. */
export interface Call<I extends DescMessage, O extends DescMessage> {
  send(request: MessageInitShape<I>): void;
  /** Closes our side. */
  end(): void;
  cancel(): void;
  /** Throws gRPC's error if the call fails. Leaving the loop cancels the call. */
  responses: AsyncIterable<MessageShape<O>>;
}

/** The channel of one CA. */
interface Channel {
  ca: string | undefined;
  client: grpc.Client;
  rotation: Rotation | undefined;
}

/** The streams that may outlive a token. */
const LASTING = ["Watch", "WatchCount", "Work"];

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": 64 << 20,
  "grpc.keepalive_time_ms": 30_000,
  "grpc.keepalive_timeout_ms": 15_000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1_000,
  "grpc.dns_min_time_between_resolutions_ms": 1_000,
  "grpc-node.flow_control_window": 1 << 20,
  // Ignore HTTPS_PROXY: a proxy for traffic that leaves the cluster can't reach a sidecar.
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
};

/**
 * Returns a reader of a file, which must be valid on the first read. If a later read fails, as
 * during a rotation, the reader returns the last valid content.
 */
function rotating(path: string, holds: string, pattern: RegExp, logger: Logger): () => string {
  const load = () => {
    const text = readFileSync(path, "utf8").trim();
    if (!pattern.test(text)) throw new Error(`${path} does not hold ${holds}`);
    return text;
  };
  let content = load();
  let failing = false;
  return () => {
    try {
      content = load();
      failing = false;
    } catch (error) {
      if (!failing) logger.warn(`informerd: ${String(error)}; using what the file held before`);
      failing = true;
    }
    return content;
  };
}

export class Connection {
  readonly address: string;
  readonly logger: Logger;
  closed = false;
  readonly #ca?: () => string;
  readonly #token?: () => string;
  readonly #channels: Channel[] = [];
  readonly #cancels = new Set<() => void>();

  constructor(options: ClientOptions) {
    this.address = options.address || process.env.INFORMERD_ADDRESS || "127.0.0.1:7411";
    this.logger = escaping(options.logger ?? console);
    const caFile = options.caFile || process.env.INFORMERD_CA_FILE;
    const tokenFile = options.tokenFile || process.env.INFORMERD_TOKEN_FILE;
    if (!/^(unix:\/\/\/.+|[^/\s]+:\d+)$/.test(this.address)) {
      throw new Error(`the address "${this.address}" is neither host:port nor unix:///path`);
    }
    if (tokenFile && !caFile && !this.address.startsWith("unix:///")) {
      throw new Error(
        `a token is never sent over plaintext TCP: to reach ${this.address}, ` +
          "set INFORMERD_CA_FILE or pass caFile",
      );
    }
    if (caFile) this.#ca = rotating(caFile, "a PEM certificate", /-END CERTIFICATE-/, this.logger);
    if (tokenFile) this.#token = rotating(tokenFile, "a bearer token", /^[!-~]+$/, this.logger);
  }

  /** Starts a call, which fails at once if there is no connection. */
  call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    first: MessageInitShape<I>,
    { signal, deadline }: { signal?: AbortSignal; deadline?: number } = {},
  ): Call<I, O> {
    signal?.throwIfAborted();
    if (this.closed) throw new InformerdError("CANCELLED", "the client is closed");
    // Encoded here, a bad request throws to the caller. Inside gRPC it would look like a lost link.
    const encode = (request: MessageInitShape<I>) =>
      Buffer.from(toBinary(method.input, create(method.input, request)));
    const opening = encode(first);
    const token = this.#token?.();
    const { client, rotation } = this.#channel();
    const stream = client.makeBidiStreamRequest(
      `/${method.parent.typeName}/${method.name}`,
      (bytes: Buffer) => bytes,
      (bytes) => fromBinary(method.output, bytes),
      bearer(token),
      { deadline },
    );
    if (token && LASTING.includes(method.name)) rotation?.follow(stream, token);
    const cancel = () => stream.cancel();
    this.#cancels.add(cancel);
    signal?.addEventListener("abort", cancel);
    stream.on("status", () => {
      this.#cancels.delete(cancel);
      signal?.removeEventListener("abort", cancel);
    });
    stream.on("close", cancel);
    stream.on("error", () => undefined); // A cancelled call reports that after its reader has left.
    stream.write(opening);
    if (method.methodKind !== "bidi_streaming") stream.end();
    return {
      send: (request) => stream.write(encode(request)),
      end: () => stream.end(),
      cancel,
      responses: stream,
    };
  }

  close(): void {
    this.closed = true;
    for (const cancel of this.#cancels) cancel();
    for (const { client, rotation } of this.#channels.splice(0)) {
      rotation?.stop();
      client.close();
    }
  }

  #channel(): Channel {
    const ca = this.#ca?.();
    const current = this.#channels.at(-1);
    if (current && current.ca === ca) return current;
    const { createInsecure, createSsl } = grpc.credentials;
    const credentials = ca ? createSsl(Buffer.from(ca)) : createInsecure();
    const client = new grpc.Client(this.address, credentials, CHANNEL_OPTIONS);
    const channel = { ca, client, rotation: this.#token && new Rotation(client, this.#token) };
    this.#channels.push(channel);
    return channel;
  }
}
