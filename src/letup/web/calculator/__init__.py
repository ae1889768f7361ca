"""The backoff calculator.

`inputs/` turns fields and links into values, `model/` is the arithmetic of `letup.planning` again
in JavaScript, and `results/` draws what it gives. `main.js` joins the three.
"""

import json

from letup.planning.clients import clients
from letup.planning.resources import locale, shared_data
from letup.policy import Policy
from letup.policy.presets import presets
from letup.web.document import document, source

__all__ = ["calculator"]


def calculator() -> str:
    """The page, as the text of one HTML file."""
    planning = shared_data()
    texts = {
        language: json.loads(source(f"calculator/texts/{language}.json"))
        for language in planning["texts"]
    }
    locales = {language: locale(language)._asdict() for language in texts}
    ready = {name: Policy.preset(name).as_dict() for name in presets()}
    return document(
        title=f"{texts['en']['title']} · letup",
        entry="calculator/main.js",
        body=source("calculator/body.html").format(icon=source("theme/icon.svg")),
        data={
            "planning": planning,
            "clients": {name: vars(client) for name, client in clients().items()},
            "locales": locales,
            "presets": ready,
            "texts": texts,
        },
        styles=[f"calculator/styles/{name}.css" for name in ("frame", "inputs", "results")],
    )
