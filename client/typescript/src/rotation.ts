/**
 * Shows the sidecar a rotated token while streams are open. A stream bears only the token with which
 * it began, and the sidecar lets it go on under the newest one that its connection has shown.
 */

import * as grpc from "@grpc/grpc-js";

const LOOK_MS = 5_000;
const CALL_MS = 10_000;

/** The metadata of a call that bears `token`, if there is one. */
export function bearer(token: string | undefined): grpc.Metadata {
  const metadata = new grpc.Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);
  return metadata;
}

/** Runs one timer while a channel has a stream open. */
export class Rotation {
  #streams = 0;
  #shown = "";
  #timer: NodeJS.Timeout | undefined;
  #call: grpc.ClientUnaryCall | undefined;

  constructor(
    private readonly client: grpc.Client,
    private readonly readToken: () => string,
  ) {}

  /** Takes a stream that has just begun with `token`. */
  follow(stream: NodeJS.EventEmitter, token: string): void {
    this.#streams += 1;
    stream.once("status", () => {
      this.#streams -= 1;
      if (this.#streams === 0) this.stop();
    });
    if (this.#streams > 1) return;
    this.#shown = token;
    this.#timer = setInterval(() => this.#look(), LOOK_MS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#call?.cancel();
  }

  #look(): void {
    const token = this.readToken();
    if (token === this.#shown || this.#call) return;
    const asIs = (bytes: Buffer) => bytes;
    this.#call = this.client.makeUnaryRequest(
      "/informerd.v1.Cache/Status",
      asIs,
      asIs,
      Buffer.alloc(0),
      bearer(token),
      { deadline: Date.now() + CALL_MS },
      (error) => {
        this.#call = undefined;
        if (!error) this.#shown = token;
      },
    );
  }
}
