/** The model's questions and an MCP server's, as one kind of form. */

import type { ToolRequestUserInputQuestion } from "@protocol";
import type { Approval } from "./bridge";

export interface Choice {
  value: string;
  label: string;
  hint?: string;
}

export interface Field {
  name: string;
  label: string;
  hint?: string;
  /** `text` may suggest choices. `one` and `many` allow no others. */
  kind: "text" | "number" | "integer" | "boolean" | "one" | "many";
  choices: Choice[];
  required: boolean;
  initial?: unknown;
  /** The bounds of a number, or of the length of a text or a list. */
  least?: number;
  most?: number;
}

export interface Form {
  title: string;
  message?: string;
  /** A page to visit, in place of fields. */
  url?: string;
  fields: Field[];
}

export type Values = Record<string, unknown>;

/** Null for a request that only wants an approval. */
export function formOf({ method, params }: Approval): Form | null {
  if (method === "item/tool/requestUserInput") {
    return { title: "The agent asks", fields: params.questions.map(questionField) };
  }
  if (method !== "mcpServer/elicitation/request") return null;
  if (params._meta?.codex_approval_kind === "mcp_tool_call") return null;
  const schema = table(params.requestedSchema);
  const fields = Object.entries(table(schema.properties)).map(([name, each]) =>
    schemaField(name, table(each), list(schema.required).includes(name)),
  );
  const url = params.url && /^https?:\/\//i.test(params.url) ? params.url : undefined;
  const title = `The MCP server "${params.serverName}" asks`;
  return { title, message: params.message, url, fields };
}

/** What the user has entered, in the types of the fields. An empty field is left out. */
export function valuesOf(fields: Field[], entered: Values): Values {
  const values = fields.map(({ name, kind, initial, required }) => {
    const value = Object.hasOwn(entered, name) ? entered[name] : initial;
    if (kind === "boolean") return [name, value ?? (required ? false : undefined)];
    if (value == null || !String(value).trim()) return [name, undefined];
    return [name, kind === "number" || kind === "integer" ? Number(value) : value];
  });
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}

/** Why the values cannot be sent yet, if they cannot. */
export function faultIn(fields: Field[], values: Values): string | undefined {
  for (const { name, label, kind, required, least = -Infinity, most = Infinity } of fields) {
    if (!Object.hasOwn(values, name)) {
      if (required) return `${label} is required.`;
      continue;
    }
    const value = values[name];
    const size = typeof value === "number" ? value : (value as string | string[]).length;
    const what = typeof value === "number" ? label : `The length of ${label}`;
    if (kind === "integer" && !Number.isInteger(value)) return `${label} must be a whole number.`;
    if (kind === "number" && !Number.isFinite(value)) return `${label} must be a number.`;
    if (size < least) return `${what} must be at least ${least}.`;
    if (size > most) return `${what} must be at most ${most}.`;
  }
  return undefined;
}

function questionField({ id, question, options }: ToolRequestUserInputQuestion): Field {
  const choices = (options ?? []).map(({ label, description: hint }) => {
    return { value: label, label, hint };
  });
  return { name: id, label: question, kind: "text", choices, required: false };
}

/** The schema is the MCP server's, so any part of it may have the wrong shape. */
function schemaField(name: string, schema: Values, required: boolean): Field {
  const choices = choicesIn(schema.type === "array" ? table(schema.items) : schema);
  const plain = (["number", "integer", "boolean"] as const).find((each) => each === schema.type);
  const bound = (...values: unknown[]) => values.find((each) => typeof each === "number");
  return {
    name,
    label: String(schema.title ?? name),
    hint: schema.description ? String(schema.description) : undefined,
    kind: plain ?? (schema.type === "array" ? "many" : choices.length ? "one" : "text"),
    choices,
    required,
    initial: schema.default,
    least: bound(schema.minimum, schema.minLength, schema.minItems),
    most: bound(schema.maximum, schema.maxLength, schema.maxItems),
  };
}

function choicesIn(schema: Values): Choice[] {
  const named = list(schema.enum).map((value, at) => [value, list(schema.enumNames)[at]]);
  const titled = list(schema.oneOf ?? schema.anyOf).map(table);
  return [...named, ...titled.map((each) => [each.const, each.title])].map(([value, label]) => ({
    value: String(value),
    label: String(label ?? value),
  }));
}

function table(value: unknown): Values {
  return typeof value === "object" && value ? (value as Values) : {};
}

function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
