"""Self-contained HTML: images are inline, and every other value is escaped."""

import math
from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def render_template(template: str, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"png": _encode_png, "number": _format_number}
    return environment.get_template(template).render(values)


def replace_section(page: str, section_id: str, content: str) -> str:
    """Replace the HTML inside `<div id="section_id">`, if `page` has it. It must not nest a div."""
    head, start_tag, rest = page.partition(f'<div id="{section_id}">')
    if not start_tag:
        return page
    return head + start_tag + content + rest[rest.index("</div>") :]


def _encode_png(image: bytes) -> str:
    return f"data:image/png;base64,{b64encode(image).decode()}"


def _format_number(value: float | None, specification: str = ".4f") -> str:
    return "undefined" if value is None or math.isnan(value) else format(value, specification)
