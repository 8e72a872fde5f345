// Copies configuration to the standby, and stashes everything else until activation.

import type { Answer, Request, Settings } from "#trimtab/placement";
import { plugin, qualifiedKind, setting } from "#trimtab/placement";

const PASSIVE = ["Secret", "PersistentVolumeClaim", "ConfigMap", "Service", "ServiceAccount"];

export const settings = {
  skip: setting.strings([], "Kinds to leave out, as `Kind.group`."),
};

export function decide(request: Request, { skip }: Settings<typeof settings>): Answer {
  const kind = qualifiedKind(request.object);
  if (skip.includes(kind)) {
    return { placement: "skip", why: { reason: "Listed", message: kind } };
  }
  if (PASSIVE.includes(kind)) {
    return { placement: "copy", why: { reason: "Passive", message: kind } };
  }
  if (request.object.owner !== undefined) {
    return { placement: "skip", why: { reason: "MadeByItsOwner", message: kind } };
  }
  return { placement: "stash", why: { reason: "MayStartPods", message: kind } };
}

export const { about, decision } = plugin(settings, decide);
