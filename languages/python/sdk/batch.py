"""How far each batch of a rollout reaches, and whether the next one may start."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Literal

from .context import Context, Explanation, Meta


@dataclass
class Percent:
    """A share of the replicas, which rounds up."""

    value: int


Size = int | Percent | Literal["rest"]
"""A number of pods, a percentage of them, or whatever the earlier batches leave."""


@dataclass
class Pod:
    """One pod of the StatefulSet or DaemonSet."""

    index: int
    """0 for the lowest ordinal. Under a partition, Kubernetes updates from the highest down."""
    labels: dict[str, str]
    node: str
    zone: str
    updated: bool
    available_since: datetime | None
    """None while the pod is unavailable."""
    restarts: int
    waiting_reason: str | None
    """Such as `CrashLoopBackOff`."""


@dataclass
class Request:
    """A rollout as it stands."""

    context: Context
    rollout: Meta
    workload: Meta
    images: dict[str, str]
    """Container name to image, in the template going out."""
    previous_images: dict[str, str]
    """Container name to image, in the template that it replaces."""
    started_at: datetime
    replicas: int
    batches: list[Size]
    """Increments, as the user wrote them. Empty if the plan gives a count, or nothing."""
    num_batches: int | None
    released: int
    """Pods allowed to update so far. Never falls within one revision."""
    released_at: datetime | None
    pods: list[Pod]


class Gate(Enum):
    """Whether the next batch may start."""

    PROCEED = "proceed"
    """Release the next batch, or finish, once the host's own readiness check passes."""
    WAIT = "wait"
    ABORT = "abort"
    """Fail the rollout."""


@dataclass
class Answer:
    """What the rollout does next."""

    targets: list[int]
    """Pods updated once each batch is done: never falling, ending at `replicas`."""
    gate: Gate
    why: Explanation


def batch_plan(request: Request) -> list[int]:
    """Returns the targets of the rollout's own plan, for a plugin that only chooses the gate."""
    replicas = request.replicas
    sizes = request.batches or _split_evenly(replicas, request.num_batches or 1)
    targets = []
    total = 0
    # The last batch ends at `replicas`, whatever its size.
    for size in sizes[:-1]:
        total = min(total + _pods_in(size, replicas), replicas)
        targets.append(total)
    return [*targets, replicas]


def _pods_in(size: Size, replicas: int) -> int:
    if isinstance(size, Percent):
        return (size.value * replicas + 99) // 100
    return replicas if size == "rest" else size


def _split_evenly(replicas: int, count: int) -> list[Size]:
    if count > 1000:
        raise ValueError("numBatches is at most 1000")
    # The remainder goes last, so the early batches are the small ones.
    return [(replicas + batch) // count for batch in range(count)]
