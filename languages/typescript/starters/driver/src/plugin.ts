// Starts a storage driver only on clusters with enough nodes.

import { type Answer, plugin, type Request, setting, type Settings } from "#trimtab/driver";

export const settings = {
  minNodes: setting.count(1, "A smaller cluster does not get the driver."),
};

export function decide(request: Request, { minNodes }: Settings<typeof settings>): Answer {
  const nodes = request.cluster.nodes.reduce((sum, group) => sum + group.count, 0);
  const message = `the cluster has ${nodes} nodes`;
  if (request.registration === "foreign") {
    return { verdict: "conflict", why: { reason: "ForeignDriver", message } };
  }
  if (nodes < minNodes && !request.installed) {
    return { verdict: "skip", why: { reason: "TooFewNodes", message } };
  }
  return { verdict: "run", why: { reason: "EnoughNodes", message } };
}

export const { about, decision } = plugin(settings, decide);
