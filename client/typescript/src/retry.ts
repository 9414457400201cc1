/**
 * Which failures are tried again, and when.
 *
 * The library waits for the sidecar here and not with gRPC's `waitForReady`, so that the cause is
 * logged, a rotated CA is picked up, and a read that a restart cut short is made again.
 */

import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "./connection.js";
import { type ErrorCode, InformerdError, socketDenied } from "./errors.js";

/** A stream that ends with one of these is opened again, whoever sent the code. */
const TRANSIENT: readonly ErrorCode[] = ["UNAVAILABLE", "ABORTED", "RESOURCE_EXHAUSTED"];
/** What gRPC or a proxy reports when a connection breaks. From informerd itself, these are final. */
const BROKEN: readonly ErrorCode[] = ["DEADLINE_EXCEEDED", "INTERNAL", "UNKNOWN", "CANCELLED"];
const FIRST_DELAY_MS = 50;
const MAX_DELAY_MS = 2_000;

/** Whether a stream that ended with `error` is opened again. */
export function isTransient(error: InformerdError): boolean {
  return TRANSIENT.includes(error.code) || (BROKEN.includes(error.code) && !error.reason);
}

/** Jittered backoff, with one warning for each kind of failure in a row. A signal cuts it short. */
export class Retry {
  #delay = FIRST_DELAY_MS;
  #logged = "";

  constructor(
    private readonly connection: Connection,
    private readonly what: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Notes that the sidecar answered on the current stream. */
  accepted(): void {
    this.#delay = FIRST_DELAY_MS;
    this.#logged = "";
  }

  /** Waits before a call is made again. Throws whatever the sidecar itself answered. */
  async afterCall(error: InformerdError, deadline = Infinity): Promise<void> {
    if (error.reason || error.code !== "UNAVAILABLE") throw error;
    this.#checkSocket(error);
    if (Date.now() + this.#delay >= deadline) {
      const message = `no informerd at ${this.connection.address}: ${error.message}`;
      throw new InformerdError("UNAVAILABLE", message, { cause: error });
    }
    await this.#wait(error);
  }

  /** Waits before a stream is opened again. Throws any error that a retry would not fix. */
  async afterStream(error: InformerdError): Promise<void> {
    if (!isTransient(error)) throw error;
    this.#checkSocket(error);
    await this.#wait(error);
  }

  /** Throws if the process may not open the socket. gRPC has that cause only in its error's text. */
  #checkSocket(error: InformerdError): void {
    const path = /^unix:\/\/(.+)/.exec(this.connection.address)?.[1];
    const isDenied = !error.reason && /\bconnect (EACCES|EPERM)\b/.test(error.message);
    if (path && isDenied) throw socketDenied(path, error);
  }

  async #wait(error: InformerdError): Promise<void> {
    const { address, logger } = this.connection;
    if (this.#logged !== error.code + error.reason) {
      this.#logged = error.code + error.reason;
      logger.warn(`informerd: ${this.what}: waiting for ${address}: ${error.message}`);
    }
    const delay = this.#delay * (0.5 + Math.random() / 2);
    this.#delay = Math.min(this.#delay * 2, MAX_DELAY_MS);
    await sleep(delay, undefined, { signal: this.signal }).catch(() => undefined);
  }
}
