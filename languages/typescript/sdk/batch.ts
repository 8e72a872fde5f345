// How far each batch of a rollout reaches, and whether the next one may start.

import { check } from "./check.ts";
import type { Context, Explanation, Meta, Pairs } from "./context.ts";
import { pluginFor } from "./exports.ts";
import * as wit from "./wit.ts";

export * as setting from "./setting.ts";
export type { Settings } from "./settings.ts";

/** A number of pods, a percentage of them, or whatever the earlier batches leave. */
export type Size = number | `${number}%` | "rest";

export interface Pod {
  /** 0 for the lowest ordinal. Under a partition, Kubernetes updates from the highest down. */
  index: number;
  labels: Pairs;
  node: string;
  zone: string;
  updated: boolean;
  /** Undefined while the pod is unavailable. */
  availableSince?: Date;
  restarts: number;
  /** Such as `CrashLoopBackOff`. */
  waitingReason?: string;
}

export interface Request {
  context: Context;
  rollout: Meta;
  workload: Meta;
  /** Container name to image, in the template going out. */
  images: Pairs;
  /** Container name to image, in the template that it replaces. */
  previousImages: Pairs;
  startedAt: Date;
  replicas: number;
  /** Increments, as the user wrote them. Empty if the plan gives a count, or nothing. */
  batches: Size[];
  numBatches?: number;
  /** Pods allowed to update so far. Never falls within one revision. */
  released: number;
  releasedAt?: Date;
  pods: Pod[];
}

/**
 * `proceed` releases the next batch, or finishes, once the host's own readiness check passes.
 * `abort` fails the rollout.
 */
export type Gate = "proceed" | "wait" | "abort";

export interface Answer {
  /** Pods updated once each batch is done: never falling, ending at `replicas`. */
  targets: number[];
  gate: Gate;
  why: Explanation;
}

/** Returns the targets of the rollout's own plan, for a plugin that only chooses the gate. */
export function batchPlan({ replicas, batches, numBatches }: Request): number[] {
  const sizes = batches.length > 0 ? batches : splitEvenly(replicas, numBatches ?? 1);
  const targets = [];
  let sum = 0;
  // The last batch ends at `replicas`, whatever its size.
  for (const size of sizes.slice(0, -1)) {
    sum = Math.min(sum + podsIn(size, replicas), replicas);
    targets.push(sum);
  }
  return [...targets, replicas];
}

function podsIn(size: Size, replicas: number): number {
  if (typeof size === "number") {
    return size;
  }
  return size === "rest" ? replicas : Math.ceil((parseInt(size, 10) * replicas) / 100);
}

// The remainder goes last, so the early batches are the small ones.
function splitEvenly(replicas: number, count: number): number[] {
  if (count > 1000) {
    throw new Error("numBatches is at most 1000");
  }
  return Array.from({ length: count }, (_, batch) => Math.floor((replicas + batch) / count));
}

type WitSize = { tag: "pods" | "percent"; val: number } | { tag: "rest" };

function readSize(size: WitSize): Size {
  if (size.tag === "rest") {
    return "rest";
  }
  const count = wit.readCount(size.val);
  return size.tag === "pods" ? count : `${count}%`;
}

function readRequest(request: wit.Wit<Omit<Request, "batches">> & { batches: WitSize[] }): Request {
  return {
    context: wit.readContext(request.context),
    rollout: wit.readMeta(request.rollout),
    workload: wit.readMeta(request.workload),
    images: wit.readPairs(request.images),
    previousImages: wit.readPairs(request.previousImages),
    startedAt: wit.readTime(request.startedAt),
    replicas: wit.readCount(request.replicas),
    batches: request.batches.map(readSize),
    numBatches: request.numBatches === null ? undefined : wit.readCount(request.numBatches),
    released: wit.readCount(request.released),
    releasedAt: wit.readOptionalTime(request.releasedAt),
    pods: request.pods.map((pod) => ({
      index: wit.readCount(pod.index),
      labels: wit.readPairs(pod.labels),
      node: pod.node,
      zone: pod.zone,
      updated: pod.updated,
      availableSince: wit.readOptionalTime(pod.availableSince),
      restarts: wit.readCount(pod.restarts),
      waitingReason: pod.waitingReason ?? undefined,
    })),
  };
}

function writeTarget(target: number, field: string): number {
  // The type `number` admits what the contract's u32 does not, such as `replicas / 2`.
  const isCount = Number.isInteger(target) && target >= 0 && target < 2 ** 32;
  check(isCount, field, "a whole number of pods", target);
  return wit.writeCount(target);
}

function writeAnswer({ targets, gate, why }: Answer) {
  return {
    targets: wit.writeList(targets, "targets", writeTarget),
    gate: wit.writeChoice(gate, "gate", ["proceed", "wait", "abort"]),
    why: wit.writeExplanation(why),
  };
}

/**
 * Makes the plugin: `export const { about, decision } = plugin(settings, decide)`. An optional
 * third argument, `validate`, throws for settings that have the right types but make no sense.
 */
export const plugin = pluginFor(readRequest, writeAnswer);
