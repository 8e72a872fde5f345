// How the conditions of many sources merge into one status.

import type { Context, Explanation, Meta } from "./context.ts";
import { pluginFor } from "./exports.ts";
import * as wit from "./wit.ts";

export * as setting from "./setting.ts";
export type { Settings } from "./settings.ts";

export type Status = "True" | "False" | "Unknown";

/** A condition without its time, which the host keeps. */
export interface Merged {
  type: string;
  status: Status;
  reason: string;
  message: string;
}

export interface Condition extends Merged {
  since: Date;
}

export interface Source {
  name: string;
  /** Position in the rollup's spec. Lower is more important. */
  level: number;
  critical: boolean;
  /** The objects that it matched. */
  objects: Meta[];
  conditions: Condition[];
  /** When any of its conditions changed status: the latest ten times, oldest first. */
  changes: Date[];
}

export interface Request {
  context: Context;
  rollup: Meta;
  sources: Source[];
  /** What the rollup reports now. */
  previous: Condition[];
}

export interface Answer {
  /** One per type, each valid as a Kubernetes condition. */
  conditions: Merged[];
  why: Explanation;
}

// The contract spells a status in lower case, and the SDK spells it as Kubernetes does.
function readStatus(status: string): Status {
  if (status === "unknown") {
    return "Unknown";
  }
  return status === "true" ? "True" : "False";
}

function readCondition(condition: wit.Wit<Condition>): Condition {
  const { status, since } = condition;
  return { ...condition, status: readStatus(status), since: wit.readTime(since) };
}

function readRequest(request: wit.Wit<Request>): Request {
  return {
    context: wit.readContext(request.context),
    rollup: wit.readMeta(request.rollup),
    sources: request.sources.map((source) => ({
      ...source,
      level: wit.readCount(source.level),
      objects: source.objects.map(wit.readMeta),
      conditions: source.conditions.map(readCondition),
      changes: source.changes.map(wit.readTime),
    })),
    previous: request.previous.map(readCondition),
  };
}

function writeAnswer({ conditions, why }: Answer) {
  return {
    conditions: wit.writeList(conditions, "conditions", (condition) => ({
      type: wit.writeText(condition.type, "type"),
      status: wit.writeChoice(condition.status, "status", ["True", "False", "Unknown"]).toLowerCase(),
      reason: wit.writeText(condition.reason, "reason"),
      message: wit.writeText(condition.message, "message"),
    })),
    why: wit.writeExplanation(why),
  };
}

/**
 * Makes the plugin: `export const { about, decision } = plugin(settings, decide)`. An optional
 * third argument, `validate`, throws for settings that have the right types but make no sense.
 */
export const plugin = pluginFor(readRequest, writeAnswer);
