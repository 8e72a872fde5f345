// Updates a few canary pods first, and then the rest.

import { type Answer, plugin, type Request, setting, type Settings } from "#trimtab/batch";

export const settings = {
  canaries: setting.count(1, "Pods in the first batch."),
};

export function decide(request: Request, { canaries }: Settings<typeof settings>): Answer {
  const targets = [Math.min(canaries, request.replicas), request.replicas];
  const why = { reason: "CanariesFirst", message: `batches end at [${targets.join(", ")}]` };
  // The host itself waits for each batch to be available before it acts on "proceed".
  return { targets, gate: "proceed", why };
}

export const { about, decision } = plugin(settings, decide);
