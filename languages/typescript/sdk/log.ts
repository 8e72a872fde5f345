// Gives QuickJS a `console` that writes to the decision's log. Node keeps its own.

import { writeText } from "./wit.ts";

let isOpen = false;

/** Starts passing lines on. A module's top level runs during the build, when there is no host. */
export function openLog(): void {
  isOpen = true;
}

function format(value: unknown): string {
  if (typeof value !== "object" || value instanceof Error) {
    return String(value);
  }
  try {
    return JSON.stringify(value);
  } catch {
    // A line of the log is not worth failing the decision for.
    return "[an object with no JSON form]";
  }
}

if (typeof console === "undefined") {
  // The import is dynamic because Node cannot resolve it.
  const { default: host } = await import("trimtab:plugin/log@1.0.0");
  const log = (...values: unknown[]) => {
    if (isOpen) {
      host.write(writeText(values.map(format).join(" ")));
    }
  };
  Object.assign(globalThis, { console: { log, debug: log, info: log, warn: log, error: log } });
}
