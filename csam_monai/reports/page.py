"""Rendering a template to one self-contained file."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from csam_monai.files import write_file


def cell(value: Any, digits: int = 3) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, list):
        return " to ".join(cell(item, digits) for item in value)
    if isinstance(value, float):
        return f"{value:.{digits if abs(value) < 10 else 1}f}"
    return str(value)


def render(template: str, path: Path, **values: Any) -> Path:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell, "words": lambda name: str(name).replace("_", " ")}
    write_file(path, environment.get_template(template).render(**values))
    return path
