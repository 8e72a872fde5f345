// Names the mistakes that get past the types, as by a cast or by `JSON.parse`.

/** Shows any value in a message. A string is quoted, so that "3" can be told from 3. */
export function show(value: unknown): string {
  if (typeof value === "number" || value instanceof Error) {
    return String(value);
  }
  if (value instanceof Promise) {
    return "a Promise (a plugin cannot be async)";
  }
  try {
    return typeof value === "bigint" ? `${value}n` : (JSON.stringify(value) ?? String(value));
  } catch {
    return "[an object with no JSON form]";
  }
}

/** Throws an error that names the field, unless its value is right. */
export function check(isRight: boolean, field: string, expected: string, value: unknown): void {
  if (!isRight) {
    throw new Error(`${field}: expected ${expected}, not ${show(value)}`);
  }
}

export function checkObject(value: unknown, field: string): void {
  const isObject = typeof value === "object" && value !== null;
  check(isObject && !(value instanceof Promise), field, "an object", value);
}
