"""A report as one HTML page that needs nothing else. The model's text reaches it only as JSON data."""

import base64
import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from string import Template

from rocm_ep._tools.explain.report import Explanation

_ASSETS = Path(__file__).with_name("assets")


def render_page(report: Explanation) -> str:
    style = (_ASSETS / "page.css").read_text(encoding="utf-8")
    script = "\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in ("views.js", "layout.js", "page.js"))
    # With no "<", nothing in it can end the element that holds it.
    data = json.dumps(asdict(report), separators=(",", ":")).replace("<", "\\u003c")
    policy = f"default-src 'none'; img-src data:; style-src '{_hash(style)}'; script-src '{_hash(script)}'"
    template = Template((_ASSETS / "page.html").read_text(encoding="utf-8"))
    return template.substitute(policy=policy, style=style, script=script, data=data)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
