// Prepares QuickJS for a plugin. In Node, where native tests run, it changes nothing.

import { show } from "./check.ts";

const isQuickJs = typeof console === "undefined";
let isOpen = false;

/** Starts passing lines on. A module's top level runs during the build, when there is no host. */
export function openLog(): void {
  isOpen = true;
}

/** Returns a value as a line of the log, or as an error, has it. */
export function format(value: unknown): string {
  return (typeof value === "string" ? value : show(value)).toWellFormed();
}

/**
 * Zeroes free memory. The plugin is a snapshot of the heap that leaves out only zeros, so it would
 * otherwise carry what the parser left behind.
 */
export function wipeFreeMemory(): void {
  if (isQuickJs) {
    // QuickJS keeps blocks of up to 512 bytes in pools of 4 KiB, by size. A string takes one block.
    let held = [];
    for (let size = 488; size > 8; size -= 8) {
      for (let count = 0; count < 4096 / size; count++) {
        held.push("\0".repeat(size));
      }
    }
    // The array itself must be freed too, or its stale pointers would be left.
    held = [];
    // Of the rest, large blocks go first, so that few are needed to fill each hole.
    for (let size = 16_384; size > 512; size /= 2) {
      for (let count = 0; count < 12; count++) {
        held.push(new ArrayBuffer(size));
      }
    }
  }
}

// QuickJS ignores a locale and options such as `timeZone`, so a rule would pass its native tests
// and then decide differently.
function refuseLocale(prototype: object, name: string, position = 0): void {
  const methods = prototype as Record<string, (...values: unknown[]) => unknown>;
  const original = methods[name]!;
  methods[name] = function (...values) {
    if (values[position] !== undefined || values[position + 1] !== undefined) {
      throw new Error(`${name} takes no locale or options in a plugin, which has no Intl`);
    }
    return original.apply(this, values);
  };
}

if (isQuickJs) {
  // The import is dynamic because Node cannot resolve it.
  const { default: host } = await import("trimtab:plugin/log@1.0.0");
  const log = (...values: unknown[]) => {
    if (isOpen && values.length > 0) {
      host.write(values.map(format).join(" "));
    }
  };
  const methods: Record<string | symbol, unknown> = {
    assert: (holds: unknown, ...values: unknown[]) => holds || log("Assertion failed", ...values),
  };
  // Every other method logs its arguments, since a line of the log is not worth failing for.
  const console = new Proxy(methods, { get: (_, name) => methods[name] ?? log });
  Object.assign(globalThis, { console });

  for (const type of [Date, Number, BigInt, Array]) {
    refuseLocale(type.prototype, "toLocaleString");
  }
  refuseLocale(Date.prototype, "toLocaleDateString");
  refuseLocale(Date.prototype, "toLocaleTimeString");
  refuseLocale(String.prototype, "localeCompare", 1);
}
