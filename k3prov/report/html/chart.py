"""The line charts of a capacity run. The x axis is logarithmic, since lengths and concurrency double."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from k3prov.report.acceptance.figures import integer, length

WIDTH, HEIGHT = 500, 250
LEFT, RIGHT, TOP, BOTTOM = 64, 486, 12, 206
_INSET = 34  # keeps the first and last marks off the frame
_LABEL_WIDTH = 34


@dataclass(frozen=True)
class Series:
    name: str
    values: Mapping[int, float | None]  # None breaks the line
    dashed: bool = False


@dataclass(frozen=True)
class Polyline:
    name: str
    dashed: bool
    path: str
    dots: list[tuple[float, float, str]]  # x, y and the tooltip


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Polyline]
    crosses: list[tuple[float, str]]  # on the x axis: the lengths that did not start
    size = (WIDTH, HEIGHT)
    frame = (LEFT, RIGHT, TOP, BOTTOM)


def build_chart(
    title: str,
    x_title: str,
    label: Callable[[int], str],
    series: Sequence[Series],
    failed: Iterable[int] = (),
) -> Chart | None:
    """Computes a chart's geometry. None if there is nothing to draw."""
    failed = list(failed)
    ys = [y for curve in series for y in curve.values.values() if y is not None]
    if not ys and not failed:
        return None
    xs = sorted({*failed, *(x for curve in series for x in curve.values)})
    step = _step(max(ys, default=0) or 1)
    steps = max(1, math.ceil(max(ys, default=0) / step))

    def to_x(x: int) -> float:
        share = math.log(x / xs[0]) / math.log(xs[-1] / xs[0]) if len(xs) > 1 else 0.5
        return round(LEFT + _INSET + share * (RIGHT - LEFT - 2 * _INSET), 1)

    def to_y(y: float) -> float:
        return round(BOTTOM - y / (step * steps) * (BOTTOM - TOP), 1)

    lines = []
    for curve in series:
        path, dots, pen = "", [], "M"
        for x, y in sorted(curve.values.items()):
            if y is not None:
                path += f"{pen}{to_x(x)},{to_y(y)}"
                dots.append((to_x(x), to_y(y), f"{curve.name}, {label(x)}: {y:,.10g}"))
            pen = "M" if y is None else "L"
        if dots:
            lines.append(Polyline(curve.name, curve.dashed, path, dots))
    x_ticks: list[tuple[float, str]] = []
    for x in xs:
        if not x_ticks or to_x(x) - x_ticks[-1][0] >= _LABEL_WIDTH:
            x_ticks.append((to_x(x), label(x)))
    y_ticks = [(to_y(step * n), f"{step * n:,.10g}") for n in range(steps + 1)]
    return Chart(title, x_title, x_ticks, y_ticks, lines, [(to_x(x), label(x)) for x in failed])


def _step(top: float) -> float:
    """The round step that reaches `top` in five or fewer."""
    unit = 10.0 ** math.floor(math.log10(top / 5))
    return next(unit * size for size in (1, 2, 5, 10) if unit * size * 5 >= top * (1 - 1e-9))


def charts(points: list[dict[str, Any]]) -> list[Chart]:
    by_length = {point["max_model_len"]: point for point in points}
    failed = [size for size, point in by_length.items() if not point["started"]]

    def measured(key: str) -> Series:
        return Series("measured", {size: p[key] if p["started"] else None for size, p in by_length.items()})

    def under_load(title: str, key: str) -> Chart | None:
        series = [
            Series(length(size), {load["concurrency"]: load[key] for load in point["loads"]})
            for size, point in by_length.items()
        ]
        return build_chart(title, "concurrent requests", integer, series)

    estimates = {size: point["estimate"]["kv_tokens"] for size, point in by_length.items()}
    cache = [measured("kv_tokens"), Series("the plan's estimate", estimates, dashed=True)]
    drawn = (
        build_chart("KV cache, in tokens", "max-model-len", length, cache, failed),
        under_load("Throughput, in output tokens a second", "output_tokens_per_s"),
        build_chart("Start-up, in seconds", "max-model-len", length, [measured("startup_s")], failed),
        under_load("Median time to first token, in seconds", "ttft_p50_s"),
        under_load("Prefix-cache hit rate, from 0 to 1", "cache_hit_rate"),
    )
    return [chart for chart in drawn if chart]
