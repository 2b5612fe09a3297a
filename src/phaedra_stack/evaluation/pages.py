"""What the report pages share. Users' names appear only in text, escaped, and in no figure."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

# A picture shows no more points a side than this.
_SHOWN_SIDE = 1024


def render(template: str, **values: Any) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("phaedra_stack"), autoescape=True)
    pages.filters |= {"picture": _as_data_url, "score": _as_number}
    return pages.get_template(template).render(**values)


def upright(field: np.ndarray, x_first: bool) -> np.ndarray:
    step = -(-max(field.shape) // _SHOWN_SIDE)
    return (field.T[::-1] if x_first else field)[::step, ::step]


def value_colours(truth: np.ndarray) -> dict[str, Any]:
    known = truth[np.isfinite(truth)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    return {"vmin": low, "vmax": high, "cmap": "viridis"}


def error_colours(errors: np.ndarray) -> dict[str, Any]:
    reach = np.quantile(np.nan_to_num(abs(errors)), 0.999) or 1
    return {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}


def _as_number(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.2f}" if value == 0 or 0.1 <= abs(value) < 1e5 else f"{value:.2g}"


def _as_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
