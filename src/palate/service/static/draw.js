// A plotly chart in the page's colours.

export const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export function draw(id, traces, xaxis, yaxis) {
  const axis = { gridcolor: colour("line"), zerolinecolor: colour("line"), automargin: true, fixedrange: true };
  const empty = !traces.some(trace => trace.y.some(y => y !== null));
  const note = { text: "Nothing yet", showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 };
  Plotly.react(id, traces, {
    paper_bgcolor: colour("card"), plot_bgcolor: colour("card"), colorway: [colour("accent"), colour("second")],
    font: { color: colour("soft"), family: "system-ui, sans-serif" }, margin: { l: 10, r: 10, t: 20, b: 10 },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", traceorder: "normal" },
    showlegend: !empty && traces.length > 1, barmode: "stack", hovermode: "x unified", annotations: empty ? [note] : [],
    xaxis: { ...axis, showgrid: false, visible: !empty, ...xaxis },
    yaxis: { ...axis, rangemode: "tozero", visible: !empty, ...yaxis },
  }, { responsive: true, displayModeBar: false });
}
