// The burn-down: the share of the budget that was left, with incidents and freezes marked.
(() => {
  const HOVER_RADIUS_PIXELS = 8; // pixels within which the pointer is on an incident
  let plot, drawnState;

  // A canvas cannot read light-dark(), so the colour is resolved on an element.
  function resolveColour(box, name, alpha = 1) {
    box.style.color = `var(--${name})`;
    const [r, g, b] = getComputedStyle(box).color.match(/[\d.]+/g);
    box.style.color = "";
    return `rgba(${r}, ${g}, ${b}, ${alpha})`;
  }

  function drawMarkers(u, data, box) {
    const { ctx, bbox } = u;
    const pixelRatio = devicePixelRatio;
    const x = (at) => u.valToPos(at, "x", true);
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, 0, bbox.width + 6 * pixelRatio, bbox.top + bbox.height);
    ctx.clip();
    ctx.fillStyle = resolveColour(box, "cold", 0.2);
    for (const [from, to] of data.freezes) {
      ctx.fillRect(x(from), bbox.top, Math.max(x(to) - x(from), 3 * pixelRatio), bbox.height);
    }
    ctx.fillStyle = resolveColour(box, "bad", 0.7);
    ctx.fillRect(bbox.left, u.valToPos(0, "y", true), bbox.width, pixelRatio);
    for (const { at } of data.incidents) {
      ctx.fillStyle = resolveColour(box, "dim", 0.25);
      ctx.fillRect(x(at), bbox.top, pixelRatio, bbox.height);
      ctx.fillStyle = resolveColour(box, "dim");
      ctx.beginPath();
      ctx.moveTo(x(at) - 4 * pixelRatio, bbox.top - 8 * pixelRatio);
      ctx.lineTo(x(at) + 5 * pixelRatio, bbox.top - 8 * pixelRatio);
      ctx.lineTo(x(at) + pixelRatio / 2, bbox.top);
      ctx.fill();
    }
    ctx.restore();
  }

  function updateTooltip(u, data, tip) {
    const { idx, left } = u.cursor;
    tip.hidden = idx == null;
    if (tip.hidden) return;
    const at = u.posToVal(left, "x");
    const value = data.left[idx] == null ? "no data" : `${data.left[idx].toFixed(1)}% left`;
    tip.textContent = [
      `${new Date(data.at[idx] * 1000).toISOString().slice(0, 16).replace("T", " ")} · ${value}`,
      ...(data.freezes.some(([from, to]) => from <= at && at <= to) ? ["Frozen"] : []),
      ...data.incidents.filter((i) => Math.abs(u.valToPos(i.at, "x") - left) < HOVER_RADIUS_PIXELS).slice(0, 4).map((i) => i.text),
    ].join("\n");
    tip.style.left = `${Math.max(0, Math.min(left + 12, u.over.clientWidth - tip.offsetWidth))}px`;
  }

  function drawChart(force) {
    const box = document.getElementById("chart");
    if (!box) return;
    const state = `${box.clientWidth} ${box.dataset.chart}`;
    if (!force && box.firstChild && (state === drawnState || box.matches(":hover"))) return;
    drawnState = state;
    const data = JSON.parse(box.dataset.chart);
    const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
    const axis = { stroke: resolveColour(box, "dim"), font: `12px ${getComputedStyle(box).fontFamily}`, ticks: { show: false } };
    const day = uPlot.fmtDate("{MMM} {D}");
    const hour = uPlot.fmtDate("{HH}:{mm}");
    const tzDate = (at) => uPlot.tzDate(new Date(at * 1000), "Etc/UTC");
    plot?.destroy();
    plot = new uPlot(
      {
        width: box.clientWidth,
        height: box.clientHeight,
        padding: [16, 20, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false } },
        tzDate,
        scales: {
          x: { range: data.range },
          y: { range: (_, minimum) => [minimum < 0 ? minimum * 1.1 - 5 : 0, 100] },
        },
        axes: [
          { ...axis, size: 32, space: 80, grid: { show: false }, values: (_, all) => all.map((at) => (at % 86400 ? hour : day)(tzDate(at))) },
          { ...axis, size: 60, grid: { stroke: resolveColour(box, "line"), width: 1 }, values: (_, all) => all.map((v) => `${v}%`) },
        ],
        series: [{}, { stroke: resolveColour(box, "ember"), fill: resolveColour(box, "ember", 0.1), width: 2 }],
        hooks: { drawAxes: [(u) => drawMarkers(u, data, box)], setCursor: [(u) => updateTooltip(u, data, tip)] },
      },
      [data.at, data.left],
      box,
    );
    plot.over.append(tip);
  }

  drawChart();
  document.addEventListener("htmx:afterSwap", () => drawChart());
  document.addEventListener("theme", () => drawChart(true));
  addEventListener("resize", () => drawChart(true));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawChart(true));
})();
