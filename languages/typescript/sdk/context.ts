// The types that every decision shares, and the functions that read references and metrics.

/** A string map. It has no prototype, so a key such as `constructor` is like any other. */
export type Pairs = Record<string, string>;

/** What identifies a Kubernetes object. */
export interface Meta {
  name: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  labels: Pairs;
  /** Never holds kubectl's last-applied copy of the object. */
  annotations: Pairs;
  created: Date;
}

/** Everything a plugin knows beyond its subject and settings. It has no other clock or input. */
export interface Context {
  now: Date;
  /** Alias to JSON. Read it with `reference` or `metric`, which catch a misspelt alias. */
  references: Pairs;
  /** Inputs added after 1.0.0. Ignore keys you do not know. */
  extra: Pairs;
}

/** Shown in the subject's status, in its Events and in the journal. */
export interface Explanation {
  /** CamelCase, as in a condition. */
  reason: string;
  message: string;
  /** Ask again at this time, rounded up to a second. It must be later than `now`. */
  recheckAt?: Date;
  /** Outputs added after 1.0.0. The host ignores keys it does not know. */
  extra?: Pairs;
}

/** A Kubernetes object of any kind, as `JSON.parse` returns it. */
export interface KubernetesObject {
  apiVersion?: string;
  kind?: string;
  metadata?: {
    name?: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  data?: Record<string, string>;
  [field: string]: unknown;
}

/** What a metric's query returned. */
export interface Sample {
  time: Date;
  series: Series[];
}

/** One series of a sample. */
export interface Series {
  labels: Pairs;
  /** Undefined for NaN and the infinities. */
  value?: number;
}

/** Returns the object of a reference, or undefined if it does not exist. `T` is not checked. */
export function reference<T = KubernetesObject>(context: Context, alias: string): T | undefined {
  const value = read(context, alias);
  if (Array.isArray(value)) {
    throw new Error(`the reference "${alias}" is a list, not one object`);
  }
  return value as T | undefined;
}

/** Returns the objects that a reference's selector matches. `T` is not checked. */
export function referenceList<T = KubernetesObject>(context: Context, alias: string): T[] {
  const value = read(context, alias) ?? [];
  if (!Array.isArray(value)) {
    throw new Error(`the reference "${alias}" is one object, not a list`);
  }
  return value;
}

/** Returns the sample of a metric. */
export function metric(context: Context, alias: string): Sample {
  requireDeclared(context.extra.metrics, "metric", alias);
  const sample = reference<{ time?: string; series?: Partial<Series>[] }>(context, alias);
  if (sample === undefined) {
    throw new Error(`there is no sample of the metric "${alias}"`);
  }
  const series = (sample.series ?? []).map(({ labels, value }) => ({
    labels: Object.assign(Object.create(null), labels),
    value: value ?? undefined,
  }));
  return { time: new Date(sample.time ?? 0), series };
}

/** Returns the value of a metric's only series, if there is one. Several series are an error. */
export function metricValue(context: Context, alias: string): number | undefined {
  const { series } = metric(context, alias);
  if (series.length > 1) {
    throw new Error(`the metric "${alias}" has ${series.length} series, not one`);
  }
  return series[0]?.value;
}

/** Whether the plugin is asked as a guard, whose answer can only hold back. */
export function isGuard(context: Context): boolean {
  return context.extra.mode === "Guard";
}

function read(context: Context, alias: string): unknown {
  requireDeclared(context.extra.aliases, "reference or metric", alias);
  const json = context.references[alias];
  return json === undefined ? undefined : JSON.parse(json);
}

// Without this check, a misspelt alias would look like an absent object and could lift a freeze.
function requireDeclared(declared: string | undefined, kind: string, alias: string): void {
  if (declared !== undefined && !JSON.parse(declared).includes(alias)) {
    throw new Error(`the policy declares no ${kind} "${alias}"`);
  }
}
