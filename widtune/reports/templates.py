"""Self-contained HTML. Every value is escaped, so a writer's name stays text."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from widtune.reports.text import percent, settings_line, with_interval


def data_uri(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("widtune.reports", "html"), autoescape=True)
    environment.filters.update(
        percent=percent, with_interval=with_interval, settings_line=settings_line, data_uri=data_uri
    )
    return environment.get_template(template).render(values)
