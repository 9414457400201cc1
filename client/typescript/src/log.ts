/** Keeps text from a cluster or a handler from forging log lines or steering a terminal. */

import { inspect } from "node:util";

export type Logger = Record<"warn" | "error", (message: string, error?: unknown) => void>;

const CONTROL_CHARACTERS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
/** The line break before each frame of a stack trace. */
const BEFORE_FRAME = /\n(?= {4,}at )/;

function escaped(text: string): string {
  return text.replace(CONTROL_CHARACTERS, (character) => {
    if (character === "\n") return "\\n";
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

function errorText(error: unknown): string {
  return inspect(error).split(BEFORE_FRAME).map(escaped).join("\n");
}

/**
 * Wraps a logger so that every message is escaped. The console gets an error as escaped text. Any
 * other logger gets the error itself, so that it can record the error's fields.
 */
export function escaping(logger: Logger): Logger {
  const at =
    (level: keyof Logger) =>
    (message: string, ...errors: [unknown?]) => {
      if (logger !== console) logger[level](escaped(message), ...errors);
      else console[level]([escaped(message), ...errors.map(errorText)].join(" "));
    };
  return { warn: at("warn"), error: at("error") };
}
