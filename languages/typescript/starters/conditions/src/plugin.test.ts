import assert from "node:assert/strict";
import { test } from "node:test";

import { conditionsRequest, readSettings, source } from "#trimtab/testing";
import { decide, settings } from "./plugin.ts";

test("one source down can be tolerated", () => {
  const request = conditionsRequest([
    source("a", { Available: "True" }),
    source("b", { Available: "False" }),
  ]);
  const answer = decide(request, readSettings(settings, { tolerate: 1 }));
  assert.equal(answer.conditions[0]?.status, "True");
});
