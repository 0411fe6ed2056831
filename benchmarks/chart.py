"""Draws an SVG bar chart of the figures that are also measured for tmux and terminado."""

from html import escape

from benchmarks.figures import Figure

_PANELS = {
    "64 MiB to a client": "64 MiB to a client: time over a bare terminal's",
    "Write to echo": "Write to echo: time over an empty gRPC call's",
    "An idle session": "Memory for an idle session",
}
_LEFT, _BAR, _ROW = 150, 380, 22


def draw(figures: list[Figure]) -> str:
    parts, top = [], 8
    for work, title in _PANELS.items():
        panel = [figure for figure in figures if figure.work == work]
        top += _ROW
        parts.append(f'<text x="12" y="{top}" font-weight="bold">{escape(title)}</text>')
        for figure in panel:
            top += _ROW
            width = round(_BAR * figure.median / max(other.median for other in panel))
            colour = "#1f6feb" if figure.subject.startswith("ptyrpc") else "#8c959f"
            label = escape(figure.subject.replace("`", ""))
            parts += [
                f'<text x="{_LEFT - 8}" y="{top}" text-anchor="end">{label}</text>',
                f'<rect x="{_LEFT}" y="{top - 13}" width="{width}" height="16" fill="{colour}"/>',
                f'<text x="{_LEFT + width + 6}" y="{top}">{figure.median:.2f} {figure.unit}</text>',
            ]
        top += _ROW // 2
    size = f'width="{_LEFT + _BAR + 80}" height="{top + 8}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
