// Reads a policy's settings, and describes them.

import { check, show } from "./check.ts";
import type { Setting } from "./setting.ts";

/** A plugin's settings by name, such as `{ canaries: setting.count(1, "…") }`. */
export type Fields = Record<string, Setting<unknown>>;

/** The values of the settings `F`, as `decide` gets them. */
export type Settings<F extends Fields> = { [Name in keyof F]: F[Name]["default"] };

/** Checks the given settings and adds the defaults. An error names the field. */
export function readSettings<F extends Fields>(fields: F, given: unknown = {}): Settings<F> {
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    throw new Error(`expected an object, not ${show(given)}`);
  }
  for (const [key, value] of Object.entries(given)) {
    const field = Object.hasOwn(fields, key) ? fields[key] : undefined;
    if (field === undefined) {
      const known = Object.keys(fields).join(", ") || "no settings";
      throw new Error(`${key}: unknown field; the plugin takes ${known}`);
    }
    check(field.accepts(value), key, field.expected, value);
  }
  const defaults = Object.entries(fields).map(([key, field]) => [key, field.default]);
  return { ...Object.fromEntries(defaults), ...given };
}

/** Returns the JSON Schema of the settings, or null if the plugin takes none. */
export function settingsSchema(fields: Fields): string | null {
  const properties = Object.entries(fields).map(([name, field]) => [
    name,
    { ...field.schema, default: field.default },
  ]);
  if (properties.length === 0) {
    return null;
  }
  return JSON.stringify({
    type: "object",
    properties: Object.fromEntries(properties),
    additionalProperties: false,
  });
}
