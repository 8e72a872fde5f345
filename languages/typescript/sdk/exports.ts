// Builds the two interfaces that a plugin exports. Each decision's `plugin` comes from here.

import * as manifest from "../../package.json";
import { check, checkObject } from "./check.ts";
import { format, openLog, wipeFreeMemory } from "./runtime.ts";
import { type Fields, readSettings, type Settings, settingsSchema } from "./settings.ts";

type Manifest = { name?: string; version?: string; description?: string };

/** Returns the `plugin` function of the decision that has these conversions. */
export function pluginFor<WitRequest, Request, Answer>(
  readRequest: (request: WitRequest) => Request,
  writeAnswer: (answer: Answer) => unknown,
) {
  return <F extends Fields>(
    fields: F,
    decide: (request: Request, settings: Settings<F>) => Answer,
    validate?: (settings: Settings<F>) => void,
  ) => {
    function parse(json: string): Settings<F> {
      const settings = readSettings(fields, JSON.parse(json));
      const result: unknown = validate?.(settings);
      // An async function would refuse the settings too late.
      check(!(result instanceof Promise), "validate", "no result", result);
      return settings;
    }

    // Each field is read straight from the import, so that the bundler leaves out the others.
    const info = {
      name: (manifest as Manifest).name ?? "plugin",
      version: (manifest as Manifest).version ?? "0.0.0",
      summary: (manifest as Manifest).description ?? "",
      settingsSchema: settingsSchema(fields),
    };
    wipeFreeMemory();
    return {
      about: {
        describe: () => info,
        checkSettings(json: string): void {
          call(() => parse(json));
        },
      },
      decision: {
        decide(request: WitRequest & { context: { settings: string } }): unknown {
          const settings = call(() => parse(request.context.settings), "settings: ");
          return call(() => {
            const answer = decide(readRequest(request), settings);
            checkObject(answer, "the answer of decide");
            return writeAnswer(answer);
          });
        },
      },
    };
  };
}

/** Runs the author's code. Whatever it throws becomes a string, which is the contract's error. */
function call<T>(run: () => T, prefix = ""): T {
  openLog();
  try {
    return run();
  } catch (error) {
    // The name of a TypeError or the like tells a bug from a deliberate error.
    const isPlain = error instanceof Error && error.name === "Error";
    throw prefix + format(isPlain ? error.message : error);
  }
}
