import assert from "node:assert/strict";
import { test } from "node:test";

import { batchRequest, readSettings } from "#trimtab/testing";
import { decide, settings } from "./plugin.ts";

test("goes on once the canary is up", () => {
  const answer = decide(batchRequest(10, { released: 1 }), readSettings(settings));
  assert.deepEqual(answer.targets, [1, 10]);
  assert.equal(answer.gate, "proceed");
});
