// Makes the mistake that its settings name. A case cannot match a fault's message, so the plugin
// answers with the message of the error that the SDK would have returned.

import { type Answer, plugin, setting } from "#trimtab/batch";

function say(message: string) {
  return { targets: [10], gate: "proceed", why: { reason: "Said", message } };
}

const good = say("fine");
const now = new Date(0);
const tokyo = { timeZone: "Asia/Tokyo" };

const mistakes: Record<string, () => unknown> = {
  dateAndTime: () => say(now.toLocaleString("en-US", tokyo)),
  date: () => say(now.toLocaleDateString("de")),
  time: () => say(now.toLocaleTimeString(undefined, tokyo)),
  number: () => say((1000).toLocaleString("de")),
  compare: () => say(`${"a10".localeCompare("a9", "en", { numeric: true })}`),
  noLocale: () => say(`${(7).toLocaleString()} ${"a".localeCompare("b")}`),
  throwObject: () => {
    throw { code: 1, message: "frozen" };
  },
  noAnswer: () => undefined,
  promise: () => Promise.resolve(good),
  noWhy: () => ({ ...good, why: undefined }),
  noMessage: () => ({ ...good, why: { reason: "Fine" } }),
  recheckNumber: () => ({ ...good, why: { ...good.why, recheckAt: 5 } }),
  noTargets: () => ({ ...good, targets: undefined }),
  textTarget: () => ({ ...good, targets: ["3", 10] }),
  halfTarget: () => ({ ...good, targets: [2.5, 10] }),
  unknownGate: () => ({ ...good, gate: "go" }),
  console: () => {
    console.table([{ pod: 1 }]);
    console.group("pods");
    console.groupEnd();
    console.assert(false, "oh");
    return good;
  },
};

const made = plugin(
  { mistake: setting.string("", "The mistake to make.") },
  (_, { mistake }) => (mistakes[mistake] ?? (() => good))() as Answer,
);

export const about = made.about;
export const decision: typeof made.decision = {
  decide(request) {
    try {
      return made.decision.decide(request);
    } catch (error) {
      const answer = say(error as string);
      return { ...answer, why: { ...answer.why, recheckAt: null, extra: [] } };
    }
  },
};
