import assert from "node:assert/strict";
import { test } from "node:test";

import { migration, promotionRequest, readSettings } from "#trimtab/testing";
import { decide, settings } from "./plugin.ts";

test("a resource never gets a second migration", () => {
  const request = promotionRequest([
    migration("a", "secrets", "running"),
    migration("b", "secrets", "pending"),
    migration("c", "configmaps", "pending"),
  ]);
  const answer = decide(request, readSettings(settings, { maxRunning: 2 }));
  assert.deepEqual(answer.promote, ["c"]);
});
