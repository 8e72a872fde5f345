// Converts between the SDK's types and the values that componentize-qjs passes for the contract.

import { check, checkObject } from "./check.ts";
import type { Context, Explanation, Meta } from "./context.ts";

/** How an SDK type arrives: times as BigInt seconds, maps as entries, and none as null. */
export type Wit<T> = T extends undefined
  ? null
  : T extends Date
    ? bigint
    : T extends (infer Item)[]
      ? Wit<Item>[]
      : T extends object
        ? string extends keyof T
          ? [string, T[keyof T]][]
          : { [Field in keyof T]-?: Wit<T[Field]> }
        : T;

/** Makes a map with no prototype, since a label may be named `constructor` or `__proto__`. */
export function readPairs<T>(entries: [string, T][]): Record<string, T> {
  const pairs: Record<string, T> = Object.create(null);
  // This runs for every pod, and an iterator costs several times as much fuel in QuickJS.
  for (let index = 0; index < entries.length; index++) {
    const entry = entries[index]!;
    pairs[entry[0]] = entry[1];
  }
  return pairs;
}

/** Reads a u32, which componentize-qjs passes as a negative number from 2³¹ up. */
export function readCount(count: number): number {
  return count >>> 0;
}

export function readTime(seconds: bigint): Date {
  return new Date(Number(seconds) * 1000);
}

export function readOptionalTime(seconds: bigint | null): Date | undefined {
  return seconds === null ? undefined : readTime(seconds);
}

export function readMeta(meta: Wit<Meta>): Meta {
  return {
    name: meta.name,
    namespace: meta.namespace,
    labels: readPairs(meta.labels),
    annotations: readPairs(meta.annotations),
    created: readTime(meta.created),
  };
}

export function readContext(context: Wit<Context>): Context {
  return {
    now: readTime(context.now),
    references: readPairs(context.references),
    extra: readPairs(context.extra),
  };
}

/** Writes a u32 in the signed form that `readCount` reads. */
export function writeCount(count: number): number {
  return count | 0;
}

/** Repairs text that was cut inside a character, which the contract's strings cannot hold. */
export function writeText(text: string, field: string): string {
  check(typeof text === "string", field, "a string", text);
  return text.toWellFormed();
}

export function writeList<T, U>(list: T[], field: string, write: (item: T, field: string) => U) {
  check(Array.isArray(list), field, "a list", list);
  // Unlike `map`, this visits the holes of a sparse array.
  return Array.from(list, (item) => write(item, field));
}

/** Writes a case of an enum. componentize-qjs would trap on an unknown one. */
export function writeChoice<T extends string>(choice: T, field: string, choices: T[]): T {
  check(choices.includes(choice), field, `one of ${choices.join(", ")}`, choice);
  return choice;
}

export function writeExplanation(why: Explanation): Wit<Explanation> {
  checkObject(why, "why");
  const extra = Object.entries(why.extra ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    reason: writeText(why.reason, "why.reason"),
    message: writeText(why.message, "why.message"),
    recheckAt: why.recheckAt === undefined ? null : writeRecheck(why.recheckAt),
    extra: extra.map(([key, value]) => [key.toWellFormed(), writeText(value, `why.extra.${key}`)]),
  };
}

// Rounding down could turn a time just after `now` into `now`, which the host refuses.
function writeRecheck(time: Date): bigint {
  check(time instanceof Date, "why.recheckAt", "a Date", time);
  if (Number.isNaN(time.getTime())) {
    throw new Error("why.recheckAt is an invalid date");
  }
  return BigInt(Math.ceil(time.getTime() / 1000));
}
