"""Builds requests for native tests. Change any other field by assigning to it."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from .batch import Pod, Request
from .context import Context, Meta

NOW = datetime(2026, 1, 10, 14, tzinfo=UTC)


def context(
    references: Mapping[str, object] | None = None,
    metrics: Mapping[str, float | None] | None = None,
    guard: bool = False,
) -> Context:
    """Builds a context that declares these inputs, so that reading any other alias is an error.

    A reference is an object, a list for a selector, or None if the object is absent. A metric is
    the value of its only series, or None if there is no series.
    """
    inputs = dict(references or {})
    for alias, value in (metrics or {}).items():
        series = [] if value is None else [{"value": value if math.isfinite(value) else None}]
        inputs[alias] = {"time": NOW.isoformat(), "series": series}
    present = {alias: json.dumps(value) for alias, value in inputs.items() if value is not None}
    extra = {
        "aliases": json.dumps(list(inputs)),
        "metrics": json.dumps(list(metrics or {})),
        "mode": "Guard" if guard else "Decide",
    }
    return Context(NOW, present, extra)


def batch_request(replicas: int, released: int = 0, seconds_ago: int = 0) -> Request:
    """Builds a rollout of available pods. The `released` highest were updated `seconds_ago`."""
    yesterday = NOW - timedelta(days=1)
    released_at = NOW - timedelta(seconds=seconds_ago)
    pods = []
    for index in range(replicas):
        updated = index >= replicas - released
        pods.append(Pod(index, {}, "", "", updated, released_at if updated else yesterday, 0, None))
    return Request(
        context=context(),
        rollout=Meta("rollout", "", {}, {}, yesterday),
        workload=Meta("workload", "", {}, {}, yesterday),
        images={},
        previous_images={},
        started_at=released_at,
        replicas=replicas,
        batches=[],
        num_batches=None,
        released=released,
        released_at=released_at if released else None,
        pods=pods,
    )
