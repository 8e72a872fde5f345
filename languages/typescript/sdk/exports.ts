// Builds the two interfaces that a plugin exports. Each decision's `plugin` comes from here.

import { description, name, version } from "../../package.json";
import { openLog } from "./log.ts";
import { type Fields, readSettings, type Settings, settingsSchema } from "./settings.ts";
import { writeText } from "./wit.ts";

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
      validate?.(settings);
      return settings;
    }

    const info = { name, version, summary: description, settingsSchema: settingsSchema(fields) };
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
          return call(() => writeAnswer(decide(readRequest(request), settings)));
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
    throw writeText(prefix + (isPlain ? error.message : String(error)));
  }
}
