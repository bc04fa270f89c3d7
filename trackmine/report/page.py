"""The gallery's one page. The static report and `review` differ only in where it gets its data."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader

from trackmine.report.catalogue import Json

_SCRIPTS = ("dom", "source", "tiles", "groups", "map", "facts", "inspector", "editing", "keys", "app")
_STYLES = ("layout", "tiles")


def render_page(content: Json) -> bytes:
    """Its policy lets nothing run but its own script, and lets nothing be fetched from elsewhere."""
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = Environment(loader=PackageLoader("trackmine.report", "web"), autoescape=True).get_template("page.html")
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    return template.render(content=content, script=script, digest=digest, style=style).encode()


def _asset(name: str) -> str:
    return (files("trackmine.report") / "web" / name).read_text(encoding="utf-8")
