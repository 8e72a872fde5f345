"""Updates a few canary pods first, and then the rest."""

from dataclasses import dataclass

from vendor.trimtab import Answer, Explanation, Gate, Request, plugin, setting


@dataclass
class Settings:
    canaries: int = setting.count(1, "Pods in the first batch.")


def decide(request: Request, settings: Settings) -> Answer:
    targets = [min(settings.canaries, request.replicas), request.replicas]
    why = Explanation("CanariesFirst", f"batches end at {targets}")
    # The host itself waits for each batch to be available before it acts on PROCEED.
    return Answer(targets, Gate.PROCEED, why)


About, Decision = plugin(Settings, decide)
