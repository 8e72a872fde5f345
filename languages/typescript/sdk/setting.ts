// The kinds of setting. Each function takes the default, and a description for the schema.

/** One field of a policy's `settings`. Write such an object yourself for any other kind. */
export interface Setting<T> {
  default: T;
  /** The field's JSON Schema, without the default. */
  schema: object;
  /** What the error says was expected, such as "a string". */
  expected: string;
  accepts(value: unknown): boolean;
}

/** A whole number that is not negative. */
export function count(byDefault: number, description: string): Setting<number> {
  return {
    default: byDefault,
    schema: { description, type: "integer", minimum: 0 },
    expected: "a whole number, 0 or more",
    accepts: (value) => typeof value === "number" && Number.isSafeInteger(value) && value >= 0,
  };
}

/** Any finite number. */
export function number(byDefault: number, description: string): Setting<number> {
  return {
    default: byDefault,
    schema: { description, type: "number" },
    expected: "a number",
    accepts: Number.isFinite,
  };
}

/** True or false. */
export function boolean(byDefault: boolean, description: string): Setting<boolean> {
  return {
    default: byDefault,
    schema: { description, type: "boolean" },
    expected: "true or false",
    accepts: (value) => typeof value === "boolean",
  };
}

/** Any string. */
export function string(byDefault: string, description: string): Setting<string> {
  return {
    default: byDefault,
    schema: { description, type: "string" },
    expected: "a string",
    accepts: (value) => typeof value === "string",
  };
}

/** A list of strings. */
export function strings(byDefault: string[], description: string): Setting<readonly string[]> {
  return {
    default: byDefault,
    schema: { description, type: "array", items: { type: "string" } },
    expected: "a list of strings",
    accepts: (value) => Array.isArray(value) && value.every((item) => typeof item === "string"),
  };
}
