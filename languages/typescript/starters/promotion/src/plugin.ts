// Runs a few migrations at a time, the oldest first.

import { type Answer, plugin, type Request, setting, type Settings } from "#trimtab/promotion";

export const settings = {
  maxRunning: setting.count(1, "Migrations that may run at once."),
};

export function decide(request: Request, { maxRunning }: Settings<typeof settings>): Answer {
  const running = request.migrations.filter(({ phase }) => phase === "running");
  const pending = request.migrations.filter(({ phase }) => phase === "pending");
  pending.sort(({ meta: a }, { meta: b }) => {
    return a.created.getTime() - b.created.getTime() || (a.name < b.name ? -1 : 1);
  });
  const busy = running.map(({ target }) => target);
  const promote = [];
  for (const { meta, target } of pending) {
    if (busy.length < maxRunning && !busy.includes(target)) {
      busy.push(target);
      promote.push(meta.name);
    }
  }
  const why = { reason: "FewAtATime", message: `at most ${maxRunning} at once` };
  return { promote, pause: [], why };
}

export const { about, decision } = plugin(settings, decide);
