"""Estimates the tokens of a request from its body, and reads the real ones from its answer.

The names of the fields are those of OpenAI's two APIs, Anthropic, Gemini, Bedrock and Ollama.
"""

import re
from math import ceil
from typing import Any, NamedTuple

from letup.send.answers.parts import parts_of

BYTES_PER_TOKEN = 4
MEDIA_TOKENS, MOST_MEDIA_TOKENS = 1500, 3000
"""What an image or another file is expected to take, and what is reserved for it."""

_TOOL_TOKENS = 1000  # a service adds its own instructions to a request that has tools
_MOST_TOKENS = 1e12
_SETTINGS = ("generationConfig", "generation_config", "inferenceConfig", "options")
_OUTPUT_LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
    *("maxOutputTokens", "maxTokens", "num_predict"),
)
_MAY_LIMIT = frozenset((*_SETTINGS, *_OUTPUT_LIMITS))
_CHOICES = ("n", "best_of", "candidateCount", "candidate_count")
_INLINE_MEDIA = re.compile(
    r'"(?:data:[^",]{0,100};base64,|(?:data|bytes|images?)"\s*:\s*\[?\s*"(?=[\w+/\\-]{200}))[^"]*+'
)
_LINKED_MEDIA = re.compile(
    r'"(?:image_url"\s*:\s*(?:\{[^{}]{0,40}"url"\s*:\s*)?"http|type"\s*:\s*"url"'
    r'|file_?(?:id|[uU]ri|url)")'
)

_INPUT = (
    *("prompt_tokens", "input_tokens", "cache_creation_input_tokens", "inputTokens"),
    *("promptTokenCount", "prompt_eval_count"),
)
_OUTPUT = (
    *("completion_tokens", "output_tokens", "outputTokens"),
    *("candidatesTokenCount", "thoughtsTokenCount", "eval_count"),
)
_CACHED = ("cache_read_input_tokens", "cacheReadInputTokens", "toolUsePromptTokenCount")
_TOTAL = ("total_tokens", "totalTokenCount", "totalTokens")
_SUM_OF = {
    name: it for it, names in enumerate((_INPUT, _OUTPUT, _CACHED, _TOTAL)) for name in names
}


class TokenEstimate(NamedTuple):
    """A request's likely `input`, the most that it can be, and its `max_output` if it has one.

    No tokenizer makes more tokens of a text than it has bytes.
    """

    input: int = 0
    most_input: int = 0
    max_output: int | None = None


class Usage(NamedTuple):
    """The tokens that an answer reports. `cached` are paid for, but count towards no quota."""

    input: int = 0
    output: int = 0
    cached: int = 0


def estimate(body: str, max_output: int | None) -> TokenEstimate:
    """Estimates a request whose body is this JSON. `max_output` is from `max_output_of`."""
    body, media = _INLINE_MEDIA.subn("", body)
    media += len(_LINKED_MEDIA.findall(body))
    size = len(body) if body.isascii() else len(body.encode(errors="replace"))
    most = size + media * MOST_MEDIA_TOKENS + _TOOL_TOKENS * ('"tools"' in body)
    return TokenEstimate(ceil(size / BYTES_PER_TOKEN) + media * MEDIA_TOKENS, most, max_output)


def max_output_of(body: object) -> int | None:
    """The most output tokens that a request allows, over all the choices that it asks for."""
    if not isinstance(body, dict) or _MAY_LIMIT.isdisjoint(body):
        return None
    fields = body
    for name in body.keys() & _SETTINGS:
        fields = fields | body[name] if isinstance(body[name], dict) else fields
    if not (limits := _numbers(fields, _OUTPUT_LIMITS)):
        return None
    prompts = body.get("prompt")
    several = len(prompts) if isinstance(prompts, list) and not _numbers_in(prompts[:1]) else 1
    return ceil(min(max(limits) * max([1, *_numbers(fields, _CHOICES)]) * several, _MOST_TOKENS))


def usage_of(answer: object, expected: TokenEstimate) -> Usage | None:
    """What an answer reports, if it does. A later part of a stream corrects an earlier one."""
    reported: dict[str, Any] = {}
    for part in parts_of(answer):
        inner = part.get("message") or part.get("response")  # as in the events of a stream
        usage = part.get("usage") or part.get("usageMetadata") or ("eval_count" in part and part)
        if isinstance(usage := usage or (isinstance(inner, dict) and inner.get("usage")), dict):
            reported.update(usage)
    sums = [0, 0, 0, 0]
    for name, amount in reported.items():
        if name in _SUM_OF and _is_amount(amount):
            sums[_SUM_OF[name]] += ceil(amount)
    used_input, output, cached, total = sums
    if not (used_input or output or total):
        return None
    # A total may include tokens of reasoning that the output leaves out.
    used_input = used_input or min(max(total - output, 0), expected.input)
    return Usage(used_input, max(output, total - used_input - cached), cached)


def _is_amount(value: object) -> bool:
    return isinstance(value, (int, float)) and 0 <= value < _MOST_TOKENS


def _numbers_in(values: list[Any]) -> list[float]:
    return list(filter(_is_amount, values))


def _numbers(fields: dict[str, Any], names: tuple[str, ...]) -> list[float]:
    return _numbers_in([fields[name] for name in fields.keys() & names])
