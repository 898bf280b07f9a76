"""A chart of time against size, as SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

WIDTH, HEIGHT = 760, 400
LEFT, RIGHT, TOP, BOTTOM = 70, 40, 70, 60
COLOURS = ("#0072b2", "#d55e00", "#777777", "#009e73")


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def line_chart(
    title: str, axis: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]
) -> str:
    """Each series has one time in milliseconds for each label. The time axis is logarithmic."""
    exponents = [math.log10(ms) for times in series.values() for ms in times]
    low, high = math.floor(min(exponents)), math.floor(max(exponents)) + 1

    def x_of(position: int) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (position + 0.5) / len(labels)

    def y_of(ms: float) -> float:
        return TOP + (HEIGHT - TOP - BOTTOM) * (high - math.log10(ms)) / (high - low)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>', text(WIDTH / 2, 22, title)]
    for exponent in range(low, high + 1):
        y = y_of(10.0**exponent)
        parts.append(f'<path d="M{LEFT} {y:.0f}H{WIDTH - RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, y + 4, f"{10.0**exponent:g} ms", "end"))
    parts += [text(x_of(i), HEIGHT - BOTTOM + 20, label) for i, label in enumerate(labels)]
    parts.append(text(WIDTH / 2, HEIGHT - 12, axis))
    for number, (name, times) in enumerate(series.items()):
        colour = COLOURS[number]
        points = [(round(x_of(i)), round(y_of(ms))) for i, ms in enumerate(times)]
        path = " ".join(f"{x},{y}" for x, y in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points]
        parts.append(text(LEFT + 160 * number, 50, f"● {name}", "start", colour))
    frame = f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>", ""])
