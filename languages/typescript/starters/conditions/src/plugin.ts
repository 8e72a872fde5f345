// Calls the whole available while few enough of its sources are down.

import { type Answer, plugin, type Request, setting, type Settings } from "#trimtab/conditions";

export const settings = {
  tolerate: setting.count(0, "Sources that may be unavailable."),
};

export function decide(request: Request, { tolerate }: Settings<typeof settings>): Answer {
  const reports = request.sources
    .flatMap((source) => source.conditions)
    .filter((condition) => condition.type === "Available");
  const down = reports.filter((condition) => condition.status !== "True").length;
  const isAvailable = down <= tolerate && down < reports.length;
  const why = { reason: "Counted", message: `${down} of ${reports.length} sources are down` };
  return {
    conditions: [
      { type: "Available", status: isAvailable ? "True" : "False", ...why },
      { type: "Degraded", status: down > 0 ? "True" : "False", ...why },
    ],
    why,
  };
}

export const { about, decision } = plugin(settings, decide);
