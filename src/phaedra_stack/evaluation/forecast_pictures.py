"""One forecast beside the truth: as a grid of pictures, and as an animation."""

import io
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from phaedra_stack.evaluation.pages import DPI, WIDTH
from phaedra_stack.evaluation.pictures import draw, error_colours, space_time, value_colours
from phaedra_stack.evaluation.samples import PREDICTED, TRUTH, Sample, spread_steps
from phaedra_stack.evaluation.views import as_label

ERROR = "Model less truth"
# In milliseconds. The last frame stays longer, so that the loop's start can be seen.
_FRAME_TIME, _LAST_FRAME_TIME = 400, 1500


def picture_grid(sample: Sample) -> Figure:
    """A column for each of a few steps. A single step, or a line, needs only one picture."""
    fields = {title: np.array(each) for title, each in sample.fields.items()}
    fields[ERROR] = fields[PREDICTED] - fields[TRUTH]
    if sample.view.grid.rank == 1:
        return _side_by_side(sample, {t: space_time(list(each)) for t, each in fields.items()})[0]
    if len(sample.steps) == 1:
        return _side_by_side(sample, {title: each[0] for title, each in fields.items()})[0]
    aspect = sample.view.aspect
    columns = spread_steps(range(len(sample.steps)), 3 if aspect < 0.8 else 4)
    side = min(8.2 / len(columns), 2.6 / aspect)
    size = side * len(columns) + 1.4, (side * aspect + 0.1) * len(fields) + 0.8
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(fields), len(columns))
    values, errors = value_colours(fields[TRUTH]), error_colours(fields[ERROR][columns])
    for row, (title, each) in enumerate(fields.items()):
        for column, (axes, place) in enumerate(zip(panels[row], columns, strict=True)):
            _panel(axes, sample, each[place], errors if title == ERROR else values)
            sample.view.mark(axes, left=column == 0, bottom=title == ERROR)
        _title_row(panels[row, 0], title)
    for axes, place in zip(panels[0], columns, strict=True):
        time = as_label(sample.times[place])["text"]
        axes.set_title(f"Step {sample.steps[place]}\n{time}".strip(), size=10, parse_math=False)
    _colour_bar(panels[:-1], panels[0, 0], "", sample.units)
    _colour_bar(panels[-1], panels[-1, 0], "Error", sample.units)
    return figure


def animation(sample: Sample) -> bytes | None:
    """A looping WebP file of the truth, the forecast and any members. Lines and maps have none."""
    if sample.view.grid.rank == 1 or len(sample.steps) == 1:
        return None
    first = {title: each[0] for title, each in sample.fields.items()}
    figure, panels = _side_by_side(sample, first, np.array(sample.fields[TRUTH]))
    clock = figure.suptitle("Step", parse_math=False)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    # Only the fields and the clock are drawn again, over a copy of the rest.
    figure.set_layout_engine("none")
    clock.set_text("")
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for place, (step, time) in enumerate(zip(sample.steps, sample.times, strict=True)):
        canvas.restore_region(background)
        for axes, each in zip(panels, sample.fields.values(), strict=True):
            axes.images[0].set_data(each[place])
            for artist in (axes.images[0], *axes.spines.values()):
                axes.draw_artist(artist)
        clock.set_text(f"Step {step}    {as_label(time)['text']}".strip())
        figure.draw_artist(clock)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    file, times = io.BytesIO(), [_FRAME_TIME] * (len(frames) - 1) + [_LAST_FRAME_TIME]
    frames[0].save(file, "WEBP", save_all=True, append_images=frames[1:], duration=times, loop=0)
    return file.getvalue()


def _side_by_side(
    sample: Sample, pictures: dict[str, np.ndarray], truths: np.ndarray | None = None
) -> tuple[Figure, list[Any]]:
    """One panel for each picture. Their colours are those of `truths`, or of the true picture."""
    aspect, count = sample.view.aspect, len(pictures)
    columns = 2 if count in (2, 4) else 3
    margins = 2.3 if ERROR in pictures else 1.4
    rows, side = -(-count // columns), min((WIDTH - margins) / columns, 3.6 / aspect)
    size = side * columns + margins, (side * aspect + 0.35) * rows + 0.7
    figure = Figure(figsize=size, dpi=DPI, layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    values = value_colours(pictures[TRUTH] if truths is None else truths)
    for number, (axes, (title, picture)) in enumerate(zip(panels, pictures.items(), strict=True)):
        _panel(axes, sample, picture, error_colours(picture) if title == ERROR else values)
        left, bottom = number % columns == 0, number + columns >= count
        sample.view.mark(axes, left, bottom)
        axes.set_title(title, size=11)
        if left and sample.view.grid.rank == 1:
            _mark_steps(axes, sample)
    _colour_bar(panels, panels[0], "", sample.units)
    if ERROR in pictures:
        _colour_bar(panels, panels[-1], "Error", sample.units)
    return figure, panels


def _panel(axes: Any, sample: Sample, picture: np.ndarray, colours: dict[str, Any]) -> None:
    if draw(axes, picture, sample.view.grid.rank == 1, **colours):
        axes.set(aspect="auto", box_aspect=sample.view.aspect)


def _mark_steps(axes: Any, sample: Sample) -> None:
    """Labels the upright axis of a line's picture: with its steps, or with the units of a curve."""
    if (count := len(sample.steps)) == 1:
        axes.yaxis.label.set(**as_label("", sample.units), size=9)
        return
    ticks = MaxNLocator(5, integer=True).tick_values(1, sample.steps[-1])
    ticks = [int(tick) for tick in ticks if 1 <= tick <= sample.steps[-1]]
    axes.set_yticks(np.interp(ticks, sample.steps, np.arange(count)[::-1]), ticks)
    axes.set_ylabel("Steps ahead", size=9)


def _title_row(axes: Any, title: str) -> None:
    place = {"xy": (0, 0.5), "xycoords": (axes.yaxis.label, "axes fraction"), "xytext": (-4, 0)}
    axes.annotate(title, **place, textcoords="offset points", rotation=90, ha="right", va="center")


def _colour_bar(beside: Any, panel: Any, name: str, units: str) -> None:
    """Of the picture in `panel`. A curve has none."""
    if panel.images:
        rows = len({axes.get_subplotspec().rowspan for axes in np.ravel(beside)})
        bar = panel.figure.colorbar(panel.images[0], ax=beside, aspect=14 * rows, pad=0.02)
        bar.ax.yaxis.label.set(**as_label(name, units), size=9)
        bar.ax.tick_params(labelsize=8)
