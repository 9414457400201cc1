/** Turns a Kubernetes LabelSelector object into a selector's text. */

import { inspect } from "node:util";
import { InformerdError } from "./errors.js";

/** As in a Deployment's `spec.selector`. An empty one selects everything. */
export interface LabelSelector {
  matchLabels?: Readonly<Record<string, string>>;
  /** An `operator` is `In`, `NotIn`, `Exists` or `DoesNotExist`. */
  matchExpressions?: readonly { key: string; operator: string; values?: readonly string[] }[];
}

// These keep out the selector's own syntax. The sidecar checks the other rules for labels.
const KEY = /^[\w./-]+$/;
const VALUE = /^[\w.-]*$/;

/** Returns text as it is. An object may come from a cluster, so its type is not trusted. */
export function selectorText(selector: string | LabelSelector | undefined): string {
  selector ??= "";
  if (typeof selector === "string") return selector;
  const known = ["matchLabels", "matchExpressions"];
  const { matchLabels, matchExpressions } = record(selector, "the selector", known);
  const labels = record(matchLabels ?? {}, "matchLabels");
  const terms = Object.keys(labels)
    .sort()
    .map((key) => `${token(key, KEY, "key")}=${token(labels[key], VALUE, "value")}`);
  const expressions = list(matchExpressions, "matchExpressions").map(expressionText);
  return [...terms, ...expressions].join(",");
}

function expressionText(expression: unknown): string {
  const fields = record(expression, "an expression", ["key", "operator", "values"]);
  const { operator } = fields;
  const key = token(fields.key, KEY, "key");
  const values = list(fields.values, "values").map((value) => token(value, VALUE, "value"));
  switch (operator) {
    case "In":
    case "NotIn":
      if (values.length === 0) refuse(`${operator} needs at least one value for ${key}`);
      return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
    case "Exists":
    case "DoesNotExist":
      if (values.length > 0) refuse(`${operator} takes no values for ${key}`);
      return operator === "Exists" ? key : `!${key}`;
    default:
      refuse(`the operator ${inspect(operator)} is not In, NotIn, Exists or DoesNotExist`);
  }
}

/** Requires an object. A field outside `known` is refused, since skipping it would select more. */
function record(value: unknown, what: string, known?: string[]): Record<string, unknown> {
  if (Object.prototype.toString.call(value) !== "[object Object]") {
    refuse(`${what} must be an object`);
  }
  const fields = value as Record<string, unknown>;
  for (const name of Object.keys(fields)) {
    if (known && !known.includes(name)) {
      refuse(`${what} has the field ${inspect(name)}, and may have only ${known.join(", ")}`);
    }
  }
  return fields;
}

function list(value: unknown, what: string): unknown[] {
  value ??= [];
  if (!Array.isArray(value)) refuse(`${what} must be an array`);
  return value;
}

function token(value: unknown, pattern: RegExp, what: string): string {
  if (typeof value === "string" && pattern.test(value)) return value;
  refuse(`${inspect(value)} is not a valid label ${what}`);
}

/** Throws what the sidecar answers to bad text, so that a caller handles both forms alike. */
function refuse(cause: string): never {
  const error = new InformerdError("INVALID_ARGUMENT", `invalid label selector: ${cause}`);
  error.reason = "INVALID_SELECTOR";
  throw error;
}
