"""Validates the settings of `letup send`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

from letup.batch.headers import read_headers
from letup.batch.options import BatchOptions, Parsers
from letup.errors import InputError, quoted
from letup.http.resending import KEY_HEADER
from letup.policy import Policy
from letup.policy.presets import preset_settings
from letup.policy.validation import count
from letup.send.answers.check import AnswerCheck
from letup.send.answers.picks import Pick, parse_picks
from letup.send.costs.price import Price, parse_cap, parse_price
from letup.send.costs.quotas import check_quotas
from letup.send.inputs.batch_lines import METHODS
from letup.send.inputs.lines import FORMS
from letup.send.inputs.template import BodyTemplate, UrlTemplate, columns_of
from letup.send.resend import Resend, parse_resend

_OWN_HEADERS = (KEY_HEADER.lower(), "content-length", "transfer-encoding")


def default_settings() -> dict[str, Any]:
    """The bulk preset. A timeout leaves a request in doubt, so a model gets long to answer."""
    return preset_settings("bulk") | {"timeout": 600}


@dataclass(frozen=True)
class SendOptions(BatchOptions):
    """A run's settings. `letup.send.send` documents them. `max_spend` is this shard's share."""

    url_template: UrlTemplate | None = None
    body: BodyTemplate | None = None
    method: str = "POST"
    sheet: str | None = None
    quotes: bool | None = None
    form: str | None = None
    pick: tuple[Pick, ...] = ()
    allow_cut: bool = False
    keep_going: bool = False
    price: Price | None = None
    max_spend: float | None = None
    limit: int | None = None
    dry_run: bool = False
    resend: Resend = Resend()  # noqa: RUF009 - a tuple
    same_batch: bool = False
    idempotent: bool = False

    @classmethod
    def parse(cls, policy: Policy, *, url: str | None, **given: Any) -> Self:
        """Options from flags or keywords. Raises `InputError` for a bad value."""
        check_quotas(policy)
        options = cls._parse(policy, given | {"url_template": url}, _PARSERS, {})
        if options.body and not url:
            raise InputError("--body needs --url, to say where it goes")
        if options.body and not options.columns:
            raise InputError(
                "neither --body nor --url has a {{column}}, so every row would be alike"
            )
        if options.max_spend is None:
            return options
        if options.price is None:
            raise InputError("--max-spend needs --price, as in --price input=0.15,output=0.60")
        return replace(options, max_spend=options.max_spend / options.shard[1])

    @property
    def url(self) -> str | None:
        """The URL, with each column's name in place of its cell."""
        return self.url_template.example if self.url_template else None

    @cached_property
    def columns(self) -> list[str]:
        """Those that fill the templates. With any, the input is a table."""
        return columns_of(self.url_template, self.body)

    @property
    def answer_check(self) -> AnswerCheck:
        return AnswerCheck(self.pick, allow_cut=self.allow_cut)


def _form(text: str) -> str:
    if text not in FORMS:
        raise InputError(f"--lines is {quoted(text)}: give {' or '.join(FORMS)}")
    return text


def _method(text: str) -> str:
    if (method := text.strip().upper()) not in METHODS:
        raise InputError(f"--method is {quoted(text)}: give one of {', '.join(METHODS)}")
    return method


def _headers(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    headers = read_headers(given)
    for name in headers:
        if name.lower() in _OWN_HEADERS:
            raise InputError(f"the {name} header cannot be set: each request gets its own")
    return headers


_PARSERS: Parsers = {
    "url_template": UrlTemplate,
    "body": BodyTemplate,
    "method": _method,
    "form": _form,
    "headers": _headers,
    "pick": parse_picks,
    "price": parse_price,
    "max_spend": parse_cap,
    "limit": partial(count, "limit", least=0),
    "resend": parse_resend,
}
