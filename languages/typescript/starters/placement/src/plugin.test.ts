import assert from "node:assert/strict";
import { test } from "node:test";

import { placementRequest, readSettings } from "#trimtab/testing";
import { decide, settings } from "./plugin.ts";

test("a listed kind is left out", () => {
  const request = placementRequest({ group: "batch", kind: "Job" });
  const answer = decide(request, readSettings(settings, { skip: ["Job.batch"] }));
  assert.equal(answer.placement, "skip");
});
