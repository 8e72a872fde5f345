// Builds requests for native tests. Each builder fills in the fields that it is not given.

import type * as batch from "./batch.ts";
import type * as conditions from "./conditions.ts";
import type { Context, Meta } from "./context.ts";
import type * as driver from "./driver.ts";
import type * as placement from "./placement.ts";
import type * as promotion from "./promotion.ts";
import { readPairs } from "./wit.ts";

export { readSettings } from "./settings.ts";

/** Returns the time that many seconds before a test's `now`, or after it if they are negative. */
export function secondsAgo(seconds: number): Date {
  return new Date(Date.parse("2026-01-10T14:00:00Z") - seconds * 1000);
}

/** What a policy declares. */
export interface Inputs {
  /** Alias to an object, to a list for a selector, or to undefined if the object is absent. */
  references?: Record<string, object | undefined>;
  /** Alias to the value of the only series, or to undefined if there is no series. */
  metrics?: Record<string, number | undefined>;
  guard?: boolean;
}

/** Builds a context that declares these inputs, so that reading any other alias is an error. */
export function context({ references = {}, metrics = {}, guard = false }: Inputs = {}): Context {
  const now = secondsAgo(0);
  const samples = Object.entries(metrics).map(([alias, value]): [string, object] => [
    alias,
    { time: now, series: value === undefined ? [] : [{ labels: {}, value }] },
  ]);
  const all = [...Object.entries(references), ...samples];
  const present = all.filter(([, value]) => value !== undefined);
  return {
    now,
    references: readPairs(present.map(([alias, value]) => [alias, JSON.stringify(value)])),
    extra: readPairs([
      ["aliases", JSON.stringify(all.map(([alias]) => alias))],
      ["metrics", JSON.stringify(Object.keys(metrics))],
      ["mode", guard ? "Guard" : "Decide"],
    ]),
  };
}

/** Builds the metadata of an object that is a day old. */
export function meta(name: string, fields: Partial<Meta> = {}): Meta {
  const created = secondsAgo(86_400);
  return { name, namespace: "", labels: {}, annotations: {}, created, ...fields };
}

/** Builds a rollout of available pods, of which the `released` highest are updated. */
export function batchRequest(replicas: number, fields: Partial<batch.Request> = {}): batch.Request {
  const released = fields.released ?? 0;
  const releasedAt = fields.releasedAt ?? (released > 0 ? secondsAgo(0) : undefined);
  const pods = Array.from({ length: replicas }, (_, index) => {
    const updated = index >= replicas - released;
    const availableSince = updated ? releasedAt : secondsAgo(86_400);
    return { index, labels: {}, node: "", zone: "", updated, availableSince, restarts: 0 };
  });
  return {
    context: context(),
    rollout: meta("rollout"),
    workload: meta("workload"),
    images: {},
    previousImages: {},
    startedAt: releasedAt ?? secondsAgo(0),
    replicas,
    batches: [],
    released,
    releasedAt,
    pods,
    ...fields,
  };
}

/** Builds one migration for `promotionRequest`. */
export function migration(
  name: string,
  target: string,
  phase: promotion.Phase,
): promotion.Migration {
  return { meta: meta(name), target, phase, priority: 0 };
}

/** Builds a request about these migrations. */
export function promotionRequest(
  migrations: promotion.Migration[],
  fields: Partial<promotion.Request> = {},
): promotion.Request {
  return { context: context(), migrations, ...fields };
}

/** Builds a request about a driver that is not installed, on a cluster of that many nodes. */
export function driverRequest(nodes: number, fields: Partial<driver.Request> = {}): driver.Request {
  return {
    context: context(),
    driver: { meta: meta("csi.example.test"), platforms: [], skipWhen: {} },
    cluster: { kubernetesVersion: "", facts: {}, gates: {}, nodes: [{ labels: {}, count: nodes }] },
    registration: "absent",
    installed: false,
    inUse: false,
    ...fields,
  };
}

/** Builds one source for `conditionsRequest`, from the status of each type of condition. */
export function source(
  name: string,
  statuses: Record<string, conditions.Status>,
): conditions.Source {
  const since = secondsAgo(86_400);
  const reported = Object.entries(statuses).map(([type, status]) => {
    return { type, status, reason: "Reported", message: "", since };
  });
  return { name, level: 0, critical: false, objects: [], conditions: reported, changes: [] };
}

/** Builds a request about a rollup of these sources. */
export function conditionsRequest(
  sources: conditions.Source[],
  fields: Partial<conditions.Request> = {},
): conditions.Request {
  return { context: context(), rollup: meta("rollup"), sources, previous: [], ...fields };
}

/** Builds a request about one object. */
export function placementRequest(
  object: Partial<placement.Subject>,
  fields: Partial<placement.Request> = {},
): placement.Request {
  return {
    context: context(),
    standby: meta("standby"),
    object: { group: "", kind: "", meta: meta("object"), manifest: {}, ...object },
    ...fields,
  };
}
