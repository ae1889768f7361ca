"""Finds out whether a model has stopped before the end of its answer."""

import re
from collections.abc import Iterator
from typing import Any

from letup.send.answers.parts import parts_of

CUT = "the answer was cut at max_tokens"
FILTERED = "the answer was filtered or refused"

# The names are those of OpenAI's two APIs, Anthropic, Gemini, Bedrock, Mistral, Cohere and Ollama.
_REASON_FIELDS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")
_CUT_REASONS = "length max_tokens max_output_tokens model_length model_context_window_exceeded"
_FILTER_REASONS = (
    "content_filter content_filtered guardrail_intervened refusal safety recitation blocklist "
    "prohibited_content spii image_safety"
)
_FAULTS = dict.fromkeys(_CUT_REASONS.split(), CUT) | dict.fromkeys(
    _FILTER_REASONS.split(), FILTERED
)

MAY_HAVE_FAULT = re.compile(
    rb'eason\\?"(?!: ?(?:null|\\?"(?:stop|STOP|end_turn)\\?"))|refusal\\?"(?!: ?null)'
)
"""Matches the JSON of every answer that has a fault, and few others. It is quicker than parsing."""


def fault_of_ending(answer: object, allow_cut: bool) -> str | None:
    """`CUT` or `FILTERED`, if the answer says so."""
    for part in parts_of(answer):
        for reason in _reasons(part):
            fault = _FAULTS.get(reason.lower()) if isinstance(reason, str) else None
            if fault and not (allow_cut and fault == CUT):
                return fault
    return None


def _reasons(part: dict[str, Any]) -> Iterator[object]:
    response = _inner(part, "response") or part
    yield _inner(response, "incomplete_details").get("reason")
    if _inner(part, "promptFeedback").get("blockReason"):
        yield "safety"
    for item in _items(response, "output"):
        yield from (it.get("type") for it in _items(item, "content") if it.get("refusal"))
    choices = _items(part, "choices") or _items(part, "candidates")
    for choice in choices or (part, _inner(part, "delta")):
        yield from map(choice.get, _REASON_FIELDS)
        if _inner(choice, "message").get("refusal"):
            yield "refusal"


def _inner(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return inner if isinstance(inner := fields.get(name), dict) else {}


def _items(fields: dict[str, Any], name: str) -> list[dict[str, Any]]:
    items = fields.get(name)
    return [it for it in items if isinstance(it, dict)] if isinstance(items, list) else []
