// How one object waits on a standby cluster.

import type { Context, Explanation, KubernetesObject, Meta } from "./context.ts";
import { pluginFor } from "./exports.ts";
import * as wit from "./wit.ts";

export * as setting from "./setting.ts";
export type { Settings } from "./settings.ts";

/** The object to place. */
export interface Subject {
  /** Empty for the core group. */
  group: string;
  kind: string;
  meta: Meta;
  /** `Kind.group` of its controller, if that is being copied too. */
  owner?: string;
  /** The object, without status and without Secret or ConfigMap values. */
  manifest: KubernetesObject;
}

export interface Request {
  context: Context;
  standby: Meta;
  object: Subject;
}

/** A value that holds until activation. */
export interface Override {
  /** A JSON Pointer below `/spec`. */
  path: string;
  /** Anything that has a JSON form. */
  value: unknown;
}

/**
 * `stash` keeps the object out of its operator's sight until activation. The host refuses `copy`
 * and `suspend` if the resulting built-in object would start pods, and `copy` of a custom resource
 * whose kind the Standby does not list in `copyKinds`.
 */
export type Placement = "copy" | "stash" | "skip" | { suspend: Override[] };

export interface Answer {
  placement: Placement;
  why: Explanation;
}

/** Returns `Kind.group`, or `Kind` alone for the core group. */
export function qualifiedKind({ group, kind }: Subject): string {
  return group === "" ? kind : `${kind}.${group}`;
}

type WitSubject = wit.Wit<Omit<Subject, "manifest">> & { manifest: string };
type WitRequest = wit.Wit<Omit<Request, "object">> & { object: WitSubject };

function readRequest({ context, standby, object }: WitRequest): Request {
  return {
    context: wit.readContext(context),
    standby: wit.readMeta(standby),
    object: {
      ...object,
      meta: wit.readMeta(object.meta),
      owner: object.owner ?? undefined,
      manifest: JSON.parse(object.manifest),
    },
  };
}

function writeOverride({ path, value }: Override) {
  const json: string | undefined = JSON.stringify(value);
  if (json === undefined) {
    throw new Error(`the value for ${path} has no JSON form`);
  }
  return { path: wit.writeText(path, "path"), value: json };
}

function writeAnswer({ placement, why }: Answer) {
  const variant =
    typeof placement === "object" && placement !== null
      ? { tag: "suspend", val: wit.writeList(placement.suspend, "suspend", writeOverride) }
      : { tag: wit.writeChoice(placement, "placement", ["copy", "stash", "skip"]) };
  return { placement: variant, why: wit.writeExplanation(why) };
}

/**
 * Makes the plugin: `export const { about, decision } = plugin(settings, decide)`. An optional
 * third argument, `validate`, throws for settings that have the right types but make no sense.
 */
export const plugin = pluginFor(readRequest, writeAnswer);
