"""What the report pages share. Users' names and units are always shown as plain text."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure

# Of a figure, in inches and in pixels an inch.
WIDTH, DPI = 9.6, 110


def render(template: str, **values: Any) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("phaedra_stack"), autoescape=True)
    pages.filters |= {"picture": _as_picture, "data_url": _as_data_url, "score": _as_number}
    return pages.get_template(template).render(**values)


def _as_number(value: float | None) -> str:
    if value is None or value != value:
        return "undefined"
    return f"{value:.2f}" if value == 0 or 0.1 <= abs(value) < 1e5 else f"{value:.2g}"


def _as_picture(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI)
    return _as_data_url(buffer.getvalue(), "png")


def _as_data_url(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
