"""The SDK for trimtab plugins that make the `batch` decision."""

from . import setting
from .batch import Answer, Gate, Percent, Pod, Request, Size, batch_plan
from .context import Context, Explanation, Meta, Sample, Series
from .exports import plugin

__all__ = [
    "Answer",
    "Context",
    "Explanation",
    "Gate",
    "Meta",
    "Percent",
    "Pod",
    "Request",
    "Sample",
    "Series",
    "Size",
    "batch_plan",
    "plugin",
    "setting",
]
