"""A batch plugin: a few canary pods, then half, then the rest."""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.about import Info
from wit_world.exports.decision import Answer, Gate, Request
from wit_world.imports.types import Explanation

SCHEMA = {
    "type": "object",
    "properties": {"canaries": {"type": "integer", "minimum": 1, "default": 1}},
    "additionalProperties": False,
}


def read_canaries(settings: str) -> int:
    fields = json.loads(settings)
    canaries = fields.pop("canaries", 1)
    if fields:
        raise Err(f"unknown setting {next(iter(fields))!r}, expected 'canaries'")
    if type(canaries) is not int or canaries < 1:
        raise Err("canaries: expected a whole number above 0")
    return canaries


class About(exports.About):
    def describe(self) -> Info:
        summary = "A few canary pods, then half, then the rest"
        return Info("canary-then-halves", "0.1.0", summary, json.dumps(SCHEMA))

    def check_settings(self, settings: str) -> None:
        read_canaries(settings)


class Decision(exports.Decision):
    def decide(self, request: Request) -> Answer:
        canaries = min(read_canaries(request.context.settings), request.replicas)
        half = max(canaries, request.replicas // 2)
        targets = sorted({canaries, half, request.replicas})
        print(f"{request.released} of {request.replicas} released", flush=True)
        why = Explanation("CanaryThenHalves", f"batches end at {targets}", None, [])
        return Answer(targets, Gate.PROCEED, why)
