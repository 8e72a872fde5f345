import assert from "node:assert/strict";
import { test } from "node:test";

import { driverRequest, readSettings } from "#trimtab/testing";
import { decide, settings } from "./plugin.ts";

test("a small cluster is skipped", () => {
  const answer = decide(driverRequest(2), readSettings(settings, { minNodes: 3 }));
  assert.equal(answer.verdict, "skip");
});
