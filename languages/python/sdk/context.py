"""The types that every decision shares. Each time in a request is in UTC."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass
class Meta:
    """What identifies a Kubernetes object."""

    name: str
    namespace: str
    """Empty for a cluster-scoped object."""
    labels: dict[str, str]
    annotations: dict[str, str]
    """Never holds kubectl's last-applied copy of the object."""
    created: datetime


@dataclass
class Explanation:
    """Shown in the subject's status, in its Events and in the journal."""

    reason: str
    """CamelCase, as in a condition."""
    message: str
    recheck_at: datetime | None = None
    """Ask again at this time, rounded up to a second. It must be later than `now`."""
    extra: dict[str, str] = field(default_factory=dict)
    """Outputs added after 1.0.0. The host ignores keys it does not know."""


@dataclass
class Series:
    """One series of a sample."""

    labels: dict[str, str]
    value: float | None
    """None for NaN and the infinities."""


@dataclass
class Sample:
    """What a metric's query returned."""

    time: datetime
    series: list[Series]

    def value(self) -> float | None:
        """Returns the value of the only series, if there is one. Several series are an error."""
        if len(self.series) > 1:
            raise ValueError(f"the query returned {len(self.series)} series, not one")
        return self.series[0].value if self.series else None


@dataclass
class Context:
    """Everything a plugin knows beyond its subject and settings. It has no other clock or input."""

    now: datetime
    references: dict[str, str]
    """Alias to JSON. Read it with `reference` or `metric`, which catch a misspelt alias."""
    extra: dict[str, str]
    """Inputs added after 1.0.0. Ignore keys you do not know."""

    def reference(self, alias: str) -> dict[str, Any] | None:
        """Returns the object of a reference, or None if it does not exist."""
        value = self._read(alias)
        if value is None or isinstance(value, dict):
            return value
        raise ValueError(f'the reference "{alias}" is not one object')

    def reference_list(self, alias: str) -> list[dict[str, Any]]:
        """Returns the objects that a reference's selector matches."""
        value = self._read(alias)
        if value is None or isinstance(value, list):
            return value or []
        raise ValueError(f'the reference "{alias}" is not a list')

    def metric(self, alias: str) -> Sample:
        """Returns the sample of a metric."""
        self._require_declared("metrics", "metric", alias)
        sample = self.reference(alias)
        if sample is None:
            raise ValueError(f'there is no sample of the metric "{alias}"')
        found = sample.get("series", [])
        series = [Series(one.get("labels", {}), one.get("value")) for one in found]
        return Sample(datetime.fromisoformat(sample.get("time", "1970-01-01T00:00:00Z")), series)

    def is_guard(self) -> bool:
        """Whether the plugin is asked as a guard, whose answer can only hold back."""
        return self.extra.get("mode") == "Guard"

    def _read(self, alias: str) -> object:
        self._require_declared("aliases", "reference or metric", alias)
        return json.loads(self.references.get(alias, "null"))

    def _require_declared(self, key: str, kind: str, alias: str) -> None:
        # Without this check, a misspelt alias would look absent and could lift a freeze.
        if key in self.extra and alias not in json.loads(self.extra[key]):
            raise ValueError(f'the policy declares no {kind} "{alias}"')
