"""The page: one HTML file with its styles, scripts and data inside."""

from html import escape
from pathlib import Path

import clickwise
from clickwise import storage
from clickwise.errors import InputError
from clickwise.report.blocks import Block, Chart, asset, draw

# Whatever a page holds, the browser lets it fetch and send nothing. Vega compiles its expressions.
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data:"
)


def check_path(path: storage.PathLike) -> str:
    """Refuse a report's path before the work is done, or return its kind: html, png or svg."""
    kind = Path(path).suffix.lower()[1:]
    if kind not in ("html", "htm", "png", "svg"):
        raise InputError(f"cannot write a report to {path}: end its name with .html, .png or .svg")
    storage.check_writable(path)
    return "html" if kind == "htm" else kind


class Section:
    """Blocks under a heading. A string is a paragraph, and None is passed over."""

    def __init__(self, heading: str, *blocks: Block | str | None) -> None:
        self.heading, self.blocks = heading, [block for block in blocks if block]

    def html(self) -> str:
        heading = f"<h2>{escape(self.heading)}</h2>" if self.heading else ""
        parts = (f"<p>{escape(b)}</p>" if isinstance(b, str) else b.html() for b in self.blocks)
        return f"<section>{heading}{''.join(parts)}</section>" if self.blocks else ""


class Page:
    """A title, a leading sentence that gives the finding, and sections. It shows in notebooks."""

    def __init__(self, title: str, lead: str, *sections: Section | None) -> None:
        self.title, self.lead, self.sections = title, lead, [section for section in sections if section]

    @property
    def blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, Block)]

    @property
    def charts(self) -> dict[str, Chart]:
        """The charts by title, to show or save one by one."""
        return {chart.title: chart for block in self.blocks if (chart := block.chart())}

    def html(self) -> str:
        names = dict.fromkeys(["page.css", *(name for block in self.blocks for name in block.assets)])
        styles = "".join(f"<style>{asset(name)}</style>" for name in names if name.endswith(".css"))
        scripts = "".join(f"<script>{asset(name)}</script>" for name in names if name.endswith(".js"))
        lead = f'<p class="lead">{escape(self.lead)}</p>' if self.lead else ""
        sections = "\n".join(section.html() for section in self.sections)
        return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{escape(self.title)}</title><link rel="icon" href="data:,">{styles}</head>
<body><main><header><h1>{escape(self.title)}</h1>{lead}</header>
{sections}
<footer>clickwise {clickwise.__version__}</footer></main>{scripts}</body></html>
"""

    def save(self, path: storage.PathLike) -> None:
        """Write the page as HTML, or its charts as one PNG or SVG, by the extension."""
        kind = check_path(path)
        if kind == "html":
            content = self.html().encode(errors="replace")
        elif specs := [chart.image() for block in self.blocks if (chart := block.chart())]:
            content = draw(specs, kind)
        else:
            raise InputError(f"cannot write {path}: this report has no chart; end the name with .html")
        with storage.atomic(path) as partial:
            partial.write_bytes(content)

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        frame = 'sandbox="allow-scripts" style="width:100%;height:720px;border:0"'
        return f'<div><iframe {frame} srcdoc="{escape(self.html())}"></iframe></div>'
