"""Rendering a template to one file, with its styles, scripts and figures inside it."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from csam_monai.files import write_file
from csam_monai.reports.words import cell, words

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, path: Path, **values: Any) -> Path:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["inline"] = lambda name: Markup((TEMPLATES / name).read_text("utf-8"))
    environment.filters |= {
        "cell": cell,
        "words": words,
        "link": quote,
        "json": lambda value: json.dumps(value, ensure_ascii=False, default=vars, separators=(",", ":")),
        "svg_uri": lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}",
    }
    write_file(path, environment.get_template(template).render(**values))
    return path
