// A rule of the size that people write. With the SDK and QuickJS, it must fit in one ConfigMap.

import {
  type Answer,
  batchPlan,
  type Gate,
  plugin,
  type Request,
  setting,
  type Settings,
} from "#trimtab/batch";
import { metricValue, reference } from "#trimtab/context";

export const settings = {
  maxRestarts: setting.count(3, "Restarts of an updated pod that are tolerated."),
  maxErrorRate: setting.number(0.05, "The share of requests that may fail."),
  soakSeconds: setting.count(300, "How long each batch runs before the next."),
};

export function decide(request: Request, limits: Settings<typeof settings>): Answer {
  const { context, pods, releasedAt } = request;
  const answer = (gate: Gate, reason: string, message: string, recheckAt?: Date): Answer => ({
    targets: batchPlan(request),
    gate,
    why: { reason, message, recheckAt },
  });

  const restarting = pods.filter((pod) => pod.updated && pod.restarts > limits.maxRestarts);
  if (restarting.length > 0) {
    const indexes = restarting.map((pod) => pod.index).join(", ");
    return answer("abort", "Restarts", `pods ${indexes} restart too often`);
  }
  const errorRate = metricValue(context, "errors") ?? 0;
  if (errorRate > limits.maxErrorRate) {
    return answer("abort", "Errors", `the error rate is ${errorRate}`);
  }
  if (/^(true|yes)$/i.test(reference(context, "flags")?.data?.frozen ?? "")) {
    return answer("wait", "Frozen", "a change freeze is on");
  }
  const soakedAt = new Date((releasedAt?.getTime() ?? 0) + limits.soakSeconds * 1000);
  if (context.now < soakedAt) {
    return answer("wait", "Soaking", `the batch soaks until ${soakedAt.toISOString()}`, soakedAt);
  }
  return answer("proceed", "Healthy", "the updated pods are healthy");
}

export const { about, decision } = plugin(settings, decide);
