"""Uses the parts of the standard library that import a module on first use."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from vendor.trimtab import Answer, Explanation, Gate, Request, plugin, setting


@dataclass
class Settings:
    use: str = setting.string("strptime", "strptime, most_common, or an encoding.")


def decide(request: Request, settings: Settings) -> Answer:
    if settings.use == "strptime":
        message = datetime.strptime("10 Jan 2026", "%d %b %Y").strftime("%Y-%m-%d")
    elif settings.use == "most_common":
        message = Counter("abbc").most_common(2)[0][0]
    else:
        message = "text".encode(settings.use).decode(settings.use)
    return Answer([request.replicas], Gate.PROCEED, Explanation("Used", message))


About, Decision = plugin(Settings, decide)
