// Which storage migrations start now, and which running ones rest.

import type { Context, Explanation, Meta } from "./context.ts";
import { pluginFor } from "./exports.ts";
import * as wit from "./wit.ts";

export * as setting from "./setting.ts";
export type { Settings } from "./settings.ts";

export type Phase = "pending" | "running" | "succeeded" | "failed";

export interface Migration {
  meta: Meta;
  /** `plural.group`, or `plural` alone for the core group. */
  target: string;
  phase: Phase;
  priority: number;
  startedAt?: Date;
  finishedAt?: Date;
}

export interface Request {
  context: Context;
  /** Every unfinished migration, and the latest finished one of each target. */
  migrations: Migration[];
}

export interface Answer {
  /** Names of pending migrations: at most one per target, none whose target has one running. */
  promote: string[];
  /** Names of running migrations that rewrite nothing until an answer leaves them out. */
  pause: string[];
  why: Explanation;
}

function readRequest(request: wit.Wit<Request>): Request {
  return {
    context: wit.readContext(request.context),
    migrations: request.migrations.map((migration) => ({
      ...migration,
      meta: wit.readMeta(migration.meta),
      startedAt: wit.readOptionalTime(migration.startedAt),
      finishedAt: wit.readOptionalTime(migration.finishedAt),
    })),
  };
}

function writeAnswer({ promote, pause, why }: Answer): wit.Wit<Answer> {
  return {
    promote: wit.writeList(promote, "promote", wit.writeText),
    pause: wit.writeList(pause, "pause", wit.writeText),
    why: wit.writeExplanation(why),
  };
}

/**
 * Makes the plugin: `export const { about, decision } = plugin(settings, decide)`. An optional
 * third argument, `validate`, throws for settings that have the right types but make no sense.
 */
export const plugin = pluginFor(readRequest, writeAnswer);
