"""Converts between the SDK's types and the bindings that componentize-py generates in a build."""

from datetime import UTC, datetime, timedelta
from typing import Any

from wit_world.exports import decision  # type: ignore[import-not-found]
from wit_world.imports import types  # type: ignore[import-not-found]

from .batch import Answer, Percent, Pod, Request, Size
from .context import Context, Meta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)
EARLIEST = (datetime.min.replace(tzinfo=UTC) - EPOCH) // SECOND


def read_request(request: Any) -> Request:
    context = request.context
    return Request(
        context=Context(read_time(context.now), dict(context.references), dict(context.extra)),
        rollout=read_meta(request.rollout),
        workload=read_meta(request.workload),
        images=dict(request.images),
        previous_images=dict(request.previous_images),
        started_at=read_time(request.started_at),
        replicas=request.replicas,
        batches=[read_size(size) for size in request.batches],
        num_batches=request.num_batches,
        released=request.released,
        released_at=read_optional_time(request.released_at),
        pods=[read_pod(pod) for pod in request.pods],
    )


def read_meta(meta: Any) -> Meta:
    created = read_time(meta.created)
    return Meta(meta.name, meta.namespace, dict(meta.labels), dict(meta.annotations), created)


def read_size(size: Any) -> Size:
    if isinstance(size, decision.Size_Rest):
        return "rest"
    return Percent(size.value) if isinstance(size, decision.Size_Percent) else int(size.value)


def read_pod(pod: Any) -> Pod:
    # Keywords would cost more fuel, and this runs for every pod.
    return Pod(
        pod.index,
        dict(pod.labels),
        pod.node,
        pod.zone,
        pod.updated,
        read_optional_time(pod.available_since),
        pod.restarts,
        pod.waiting_reason,
    )


def read_time(seconds: int) -> datetime:
    # A datetime cannot be before the year 1, though the contract's times can.
    return datetime.fromtimestamp(max(seconds, EARLIEST), UTC)


def read_optional_time(seconds: int | None) -> datetime | None:
    return None if seconds is None else read_time(seconds)


def write_answer(answer: Answer) -> Any:
    # The bindings crash on a value of the wrong type, and do not say which one it was.
    for target in answer.targets:
        if type(target) is not int or not 0 <= target < 2**32:
            raise ValueError(f"targets: {target!r} is not a whole number of pods")
    why = answer.why
    explanation = types.Explanation(
        reason=write_text(why.reason),
        message=write_text(why.message),
        recheck_at=None if why.recheck_at is None else write_recheck(why.recheck_at),
        extra=sorted((write_text(key), write_text(value)) for key, value in why.extra.items()),
    )
    return decision.Answer(list(answer.targets), decision.Gate[answer.gate.name], explanation)


def write_recheck(time: datetime) -> int:
    if time.tzinfo is None:
        raise ValueError("why.recheck_at has no time zone; start from request.context.now")
    # Rounding down could turn a time just after `now` into `now`, which the host refuses.
    seconds, fraction = divmod(time - EPOCH, SECOND)
    return seconds + 1 if fraction else seconds


def write_text(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected a string in the answer, not {text!r}")
    return text.encode(errors="replace").decode()
