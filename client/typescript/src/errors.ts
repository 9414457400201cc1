/** The errors of the contract, built from gRPC's. */

import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { AnySchema } from "@bufbuild/protobuf/wkt";
import { type ServiceError, status } from "@grpc/grpc-js";
import { StateSchema } from "./gen/informerd/v1/object_pb.js";
import { type State, stateOf } from "./objects.js";

/** The name of a gRPC status code. Only `NOT_FOUND` means that an object is absent. */
export type ErrorCode = Exclude<keyof typeof status, "OK">;

/** A call failed. */
export class InformerdError extends Error {
  override readonly name = "InformerdError";
  /** informerd's `ErrorInfo` reason. Empty if the error came from the connection or a proxy. */
  reason = "";
  /** How current the cache was, where the sidecar says, as it does for `NOT_FOUND`. */
  state: State | undefined;

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Throw it from a controller's handler to fail with no retry until the next change. */
export class TerminalError extends Error {
  override readonly name = "TerminalError";
}

/** The error for options that informerd did not confirm, and so has ignored. */
export function serverTooOld(options: string): InformerdError {
  const message = `this informerd is too old for ${options}: upgrade it`;
  const error = new InformerdError("FAILED_PRECONDITION", message);
  error.reason = "SERVER_TOO_OLD";
  return error;
}

/** The error for a Unix socket that this process may not open. */
export function socketDenied(path: string, cause: InformerdError): InformerdError {
  const message =
    `permission denied on the socket ${path}: run this process as informerd's user or ` +
    "in the socket's group (in a pod, set supplementalGroups)";
  return new InformerdError("PERMISSION_DENIED", message, { cause });
}

/** Translates an error of gRPC's, and throws any other. */
export function errorOf(thrown: unknown): InformerdError {
  if (thrown instanceof InformerdError) return thrown;
  if (!(thrown instanceof Error && "details" in thrown && "metadata" in thrown)) throw thrown;
  const { code, details, metadata } = thrown as ServiceError;
  const name = (status[code] ?? "UNKNOWN") as ErrorCode;
  const error = new InformerdError(name, details || name);
  const [rich] = metadata.get("grpc-status-details-bin");
  try {
    for (const detail of rich instanceof Uint8Array ? field(rich, 3) : []) {
      const { typeUrl, value } = fromBinary(AnySchema, detail);
      if (typeUrl.endsWith("/google.rpc.ErrorInfo")) {
        const domain = textField(value, 2);
        if (domain === "informerd") error.reason = textField(value, 1);
      } else if (typeUrl.endsWith("/informerd.v1.State")) {
        error.state = stateOf(fromBinary(StateSchema, value));
      }
    }
  } catch {
    // The details are unreadable. The code and the message still stand.
  }
  return error;
}

function textField(message: Uint8Array, number: number): string {
  return new TextDecoder().decode(field(message, number)[0]);
}

/** Reads a protobuf field by its number. We need too little of google.rpc to generate its code. */
function field(message: Uint8Array, number: number): Uint8Array[] {
  const reader = new BinaryReader(message);
  const values = [];
  while (reader.pos < reader.len) {
    const [found, type] = reader.tag();
    if (found === number && type === WireType.LengthDelimited) values.push(reader.bytes());
    else reader.skip(type, found);
  }
  return values;
}
