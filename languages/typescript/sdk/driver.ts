// Whether a storage driver should run on this cluster.

import type { Context, Explanation, Meta, Pairs } from "./context.ts";
import { pluginFor } from "./exports.ts";
import * as wit from "./wit.ts";

export * as setting from "./setting.ts";
export type { Settings } from "./settings.ts";

export interface Driver {
  /** The name is the CSI driver's name. */
  meta: Meta;
  /** Empty means every platform. */
  platforms: string[];
  requiredGate?: string;
  /** Do not begin an install while any of these facts holds. */
  skipWhen: Pairs;
}

/** Nodes whose labels are equal, the hostname aside. */
export interface NodeGroup {
  labels: Pairs;
  count: number;
}

export interface Cluster {
  /** Undefined if it cannot be told, or the nodes disagree. */
  platform?: string;
  kubernetesVersion: string;
  /** Such as `azureCloudName` and `controlPlaneTopology`. */
  facts: Pairs;
  /** Every known gate and whether it is enabled. */
  gates: Record<string, boolean>;
  nodes: NodeGroup[];
}

/** Who owns the CSIDriver object of this name. */
export type Registration = "absent" | "ours" | "foreign";

export interface Request {
  context: Context;
  driver: Driver;
  cluster: Cluster;
  registration: Registration;
  installed: boolean;
  /** Whether any volume uses the driver. */
  inUse: boolean;
}

/**
 * The host refuses `run` while the registration is foreign. `hold` leaves things as they are.
 * `conflict` says that it should run, and something that only a person can resolve is in the way.
 */
export type Verdict = "run" | "skip" | "hold" | "conflict";

export interface Answer {
  verdict: Verdict;
  why: Explanation;
}

function readRequest({ context, driver, cluster, ...rest }: wit.Wit<Request>): Request {
  return {
    ...rest,
    context: wit.readContext(context),
    driver: {
      meta: wit.readMeta(driver.meta),
      platforms: driver.platforms,
      requiredGate: driver.requiredGate ?? undefined,
      skipWhen: wit.readPairs(driver.skipWhen),
    },
    cluster: {
      platform: cluster.platform ?? undefined,
      kubernetesVersion: cluster.kubernetesVersion,
      facts: wit.readPairs(cluster.facts),
      gates: wit.readPairs(cluster.gates),
      nodes: cluster.nodes.map((group) => ({
        labels: wit.readPairs(group.labels),
        count: wit.readCount(group.count),
      })),
    },
  };
}

function writeAnswer({ verdict, why }: Answer): wit.Wit<Answer> {
  return {
    verdict: wit.writeChoice(verdict, "verdict", ["run", "skip", "hold", "conflict"]),
    why: wit.writeExplanation(why),
  };
}

/**
 * Makes the plugin: `export const { about, decision } = plugin(settings, decide)`. An optional
 * third argument, `validate`, throws for settings that have the right types but make no sense.
 */
export const plugin = pluginFor(readRequest, writeAnswer);
