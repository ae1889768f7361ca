"""The verdict on an outage: whether the chances are enough, and for how many calls they hold."""

from typing import Any

from letup import formatting
from letup.planning.checks import Review
from letup.planning.resources import locale, texts


def verdict(review: Review, language: str = "en") -> dict[str, Any] | None:
    """Whether the goal `holds`, the most `callers` that have the chances, and a `message`."""
    if review.survival is None:
        return None
    words, confidence = texts(language)["verdict"], review.assumptions.confidence
    cause = min(review.callers, key=review.callers.__getitem__, default=None)
    callers = None if cause is None else review.callers[cause]
    met = min(review.survival) >= confidence
    sentences = []
    if review.assured or not met:
        sentences.append(words["met" if met else "missed"])
    if callers is not None:
        sentences.append(words[("none", "one", "several")[min(callers, 2)]])
    elif met:
        sentences.append(words["any"])
    message = " ".join(sentences).format(
        confidence=formatting.percent(confidence, locale(language), places=5),
        callers=formatting.number(callers or 0, locale(language)),
        cause=words["causes"].get(cause),
    )
    return {"holds": met and review.assured, "callers": callers, "message": message}
