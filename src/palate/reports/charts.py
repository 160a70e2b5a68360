"""Plotly figures, as the plain data that a page hands to plotly.js."""

import html
import re
from typing import Any

import numpy as np
import polars as pl

Figure = dict[str, Any]

# Paul Tol's vibrant and muted colours, which stay apart for colour-blind readers and on a dark page.
_COLOURS = ("#0077bb", "#ee7733", "#009988", "#ee3377", "#aa4499", "#33bbee", "#999933", "#cc3311", "#888888")
_DASHES = ("solid", "dash", "dot")
_NAME_WIDTH = 20


def style(n: int) -> dict[str, str]:
    """The line of the n-th series."""
    return {"color": _COLOURS[n % len(_COLOURS)], "dash": _DASHES[n // len(_COLOURS) % len(_DASHES)]}


def _figure(traces: list[Figure], x: str, y: str, **layout: Any) -> Figure:
    axes = {"xaxis": {"title": {"text": x}} | layout.pop("xaxis", {}), "yaxis": {"title": {"text": y}}}
    return {"data": traces, "layout": axes | layout}


def _name(label: str) -> str:
    """Escaped, since plotly reads tags in names, and in lines that leave a phone room for the chart."""
    lines = re.split("(?<=[:,])", label) if len(label) > _NAME_WIDTH else [label]
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def curves(
    frame: pl.DataFrame, x: str, y: str, x_title: str, y_title: str, digits: int, is_share: bool = False
) -> Figure:
    """A line for each policy, in a band that is its 95% interval. A share's band stays between 0 and 1."""
    bands, lines = [], []
    for n, rows in enumerate(frame.partition_by("policy", maintain_order=True)):
        at, line = (
            rows[x].to_list(),
            {"mode": "lines" if len(rows) > 1 else "markers", "legendgroup": str(n), "name": _name(rows["policy"][0])},
        )
        lines.append(line | {"x": at, "y": rows[y].to_list(), "line": style(n), "yhoverformat": f",.{digits}f"})
        lines[-1]["marker"] = {"color": style(n)["color"], "size": 11}
        if len(rows) > 1 and rows[f"{y}_low"].null_count() == 0:
            edge = pl.concat([rows[f"{y}_high"], rows[f"{y}_low"].reverse()])
            outline = {"x": at + at[::-1], "y": (edge.clip(0, 1) if is_share else edge).to_list()}
            shade = {"fill": "toself", "fillcolor": style(n)["color"], "opacity": 0.12, "line": {"width": 0}}
            bands.append(line | outline | shade | {"showlegend": False, "hoverinfo": "skip"})
    return _figure(bands + lines, x_title, y_title, hovermode="x unified", hoverlabel={"namelength": -1})


def concentration(exposure: pl.DataFrame) -> Figure:
    """A line for each policy: the share of all showings that its most shown items get."""
    lines = []
    for n, rows in enumerate(exposure.partition_by("policy", maintain_order=True)):
        held = rows["shown"].sort(descending=True).cum_sum() / rows["shown"].sum()
        counts = np.unique(np.geomspace(1, len(held), 100).round().astype(int))
        line = {"mode": "lines", "name": _name(rows["policy"][0]), "line": style(n), "yhoverformat": ".3f"}
        lines.append(line | {"x": counts.tolist(), "y": held.gather(counts - 1).fill_nan(None).to_list()})
    ticks = {"type": "log", "dtick": 1}
    return _figure(lines, "Most shown items (log scale)", "Share of showings", xaxis=ticks, hovermode="x unified")


def cost(table: pl.DataFrame, y: str, y_title: str) -> Figure:
    """A point for each policy: its result against its time. Those that differ only in period are joined."""
    families: dict[str, list[dict[str, Any]]] = {}
    points = []
    for n, row in enumerate(table.iter_rows(named=True)):
        families.setdefault(re.sub(r"period=[^,]*,?", "", row["policy"]).rstrip(":,"), []).append(row)
        half = row[f"{y}_high"] and row[f"{y}_high"] - row[y]
        points.append(
            {"x": [row["seconds"]], "y": [row[y]], "name": _name(row["policy"]), "mode": "markers"}
            | {"marker": {"color": style(n)["color"], "size": 11}, "hoverlabel": {"namelength": -1}}
            | {
                "error_y": {
                    "array": [half],
                    "visible": bool(half),
                    "color": style(n)["color"],
                    "thickness": 1.5,
                }
            }
            | {"hovertemplate": "%{y:,.0f} in %{x:.3g} s"}
        )
    joins = [
        {"x": [row["seconds"] for row in rows], "y": [row[y] for row in rows], "mode": "lines"}
        | {"line": {"color": "#888888", "width": 1}, "showlegend": False, "hoverinfo": "skip"}
        for rows in (sorted(family, key=lambda row: row["seconds"]) for family in families.values())
        if len(rows) > 1
    ]
    ticks = {"type": "log", "dtick": "D2", "minorloglabels": "complete", "tickformat": "~g"}
    return _figure(joins + points, "Seconds a run (log scale)", y_title, xaxis=ticks)


def dots(table: pl.DataFrame, metric: str) -> Figure:
    """A row for each model: its figure, on a bar that is its 95% interval."""
    traces = [
        {"x": [row[metric]], "y": [_name(row["model"])], "mode": "markers", "hovertemplate": "%{x:.4f}<extra></extra>"}
        | {"marker": {"color": style(n)["color"], "size": 11}}
        | {
            "error_x": {
                "array": [row[f"{metric}_high"] and row[f"{metric}_high"] - row[metric]],
                "color": style(n)["color"],
            }
        }
        for n, row in enumerate(table.iter_rows(named=True))
        if row[metric] is not None
    ]
    rows = {"type": "category", "autorange": "reversed", "ticklabelstandoff": 8}
    height = 90 + len(traces) * (32 + 16 * max(_name(model).count("<br>") for model in table["model"]))
    return {"data": traces, "layout": {"yaxis": rows, "showlegend": False, "height": height}}
