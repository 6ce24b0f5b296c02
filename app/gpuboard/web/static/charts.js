// Draws the figures that the server embeds in a page, and saves them as PNG or CSV.

const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true, showTips: false };

// The server lays a chart out for 16-pixel type. A wide screen has larger type, and the chart grows with it.
const zoom = () => parseFloat(getComputedStyle(document.documentElement).fontSize) / 16;

function theme(scale) {
  const style = getComputedStyle(document.documentElement);
  const [surface, ink, muted, rule, strongRule] = ["surface", "ink", "muted", "rule", "strong-rule"].map(
    (name) => style.getPropertyValue(`--${name}`).trim(),
  );
  const size = (innerWidth < 480 ? 11.5 : 13) * scale;
  const quiet = { color: muted, size: size * 0.88 };
  const axis = { gridcolor: rule, zeroline: false, tickfont: quiet, title: { font: quiet, standoff: 6 * scale } };
  return {
    data: { scatter: [{ line: { color: ink }, marker: { color: ink } }] },
    layout: {
      font: { family: style.fontFamily, color: ink, size },
      paper_bgcolor: surface,
      plot_bgcolor: surface,
      dragmode: false,
      hovermode: "closest",
      hoverlabel: { bgcolor: surface, bordercolor: strongRule, font: { color: ink }, align: "left", namelength: -1 },
      legend: { font: { size: size * 0.92 } },
      annotationdefaults: { font: quiet },
      xaxis: axis,
      yaxis: { ...axis, ticklabelstandoff: 5 * scale },
    },
  };
}

// A report that was saved as a file has no pages to open.
const isServed = Boolean(document.querySelector(".masthead nav"));
const read = (element) => JSON.parse(element.querySelector("script").textContent);

function enlarge({ data, layout }, scale) {
  layout.height *= scale;
  for (const side in layout.margin) layout.margin[side] *= scale;
  for (const { marker, textfont, line } of data) {
    for (const sized of [marker, textfont]) if (sized?.size) sized.size = sized.size.map?.((size) => size * scale) ?? sized.size * scale;
    if (line?.width) line.width *= scale;
  }
}

// A bar's name and value share a line. The name gives way in its middle, since its end tells variants apart.
function fitLabels(data, width, font) {
  const [labels, texts] = ["labels", "texts"].map((name) => data.find((t) => t.mode === "text" && t.name === name));
  if (!labels) return;
  const ruler = document.createElement("canvas").getContext("2d");
  const measure = (text, weight) => {
    ruler.font = `${weight} ${font.size}px ${font.family}`;
    return ruler.measureText(text).width;
  };
  labels.text = labels.text.map((label, row) => {
    const room = width - measure(texts.text[row], 400) - font.size;
    const letters = label.slice("<b>".length, -"</b>".length).match(/&\w+;|./gu);
    let shown = letters.join("");
    for (let kept = letters.length - 2; kept > 6 && measure(shown, 700) > room; kept--) {
      shown = [...letters.slice(0, Math.floor(kept / 3)), "…", ...letters.slice(Math.floor(kept / 3) - kept)].join("");
    }
    return `<b>${shown}</b>`;
  });
}

// Names points where there is room, the most prominent first. Both axes are logarithmic.
function placeLabels({ data, layout }, width, font) {
  const trace = data.find((t) => t.meta?.labels);
  if (!trace) return;
  const { l, r, t, b } = layout.margin;
  const [across, down] = [width - l - r, layout.height - t - b - (layout.showlegend ? 3 * font.size : 0)];
  const share = ({ range: [low, high] }, value) => (Math.log10(value) - low) / (high - low);
  const at = ({ x, y }, i) => ({ x: share(layout.xaxis, x[i]) * across, y: (1 - share(layout.yaxis, y[i])) * down });
  const points = trace.meta.labels
    .map(([name, level], i) => ({ name: name.replace(/^GeForce /, ""), level, i, ...at(trace, i) }))
    .sort((one, other) => other.level - one.level || one.y - other.y);
  const size = font.size * 0.82;
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `${size}px ${font.family}`;
  const taken = points.map(({ x, y, level }) => ({ left: x - 4, right: x + 4, y, half: 4, cost: 1 + 3 * level }));
  for (const line of data.filter(({ mode }) => mode === "lines")) {
    for (let i = 1; i < line.x.length; i++) {
      const [from, to] = [at(line, i - 1), at(line, i)];
      const steps = Math.hypot(to.x - from.x, to.y - from.y) / 10;
      for (let step = 1; step < steps; step++) {
        const x = from.x + ((to.x - from.x) * step) / steps;
        taken.push({ left: x, right: x, y: from.y + ((to.y - from.y) * step) / steps, half: 0, cost: 2 });
      }
    }
  }
  Object.assign(trace, { mode: "markers+text", text: trace.x.map(() => ""), textposition: trace.x.map(() => "middle left"), textfont: { size } });
  for (const { name, level, i, x, y } of points.filter(({ level }) => level).slice(0, width / 20)) {
    const length = ruler.measureText(name).width + 4;
    const sides = {
      "middle left": [x - 8 - length, y],
      "middle right": [x + 8, y],
      "top left": [x - 5 - length, y - size - 1],
      "top center": [x - length / 2, y - size - 2],
      "bottom center": [x - length / 2, y + size + 2],
      "bottom right": [x + 5, y + size + 1],
    };
    // The frontier of ceilings, of level 2, rises to the right and has a crowd below it.
    const [best] = (level === 2 ? ["top left"] : Object.keys(sides))
      .map((side) => {
        const [left, middle] = sides[side];
        const box = { side, left, right: left + length, y: middle, half: size * 0.62, cost: Infinity };
        const covered = taken.filter((other) => other.left < box.right && left < other.right && Math.abs(other.y - middle) < other.half + box.half);
        const isInside = left >= 0 && box.right <= across && middle >= size / 2;
        return { box, hides: isInside ? covered.reduce((sum, { cost }) => sum + cost, 0) : Infinity };
      })
      .sort((one, other) => one.hides - other.hides);
    // The more prominent a point, the more its name may hide.
    if (best.hides > level * level - 1) continue;
    taken.push(best.box);
    [trace.text[i], trace.textposition[i]] = [` ${name} `, best.box.side];
  }
}

async function draw(element) {
  const { figure } = read(element);
  const plot = element.querySelector(".plot");
  const template = theme(zoom());
  enlarge(figure, zoom());
  fitLabels(figure.data, plot.clientWidth - figure.layout.margin.l - figure.layout.margin.r, template.layout.font);
  placeLabels(figure, plot.clientWidth, template.layout.font);
  await Plotly.newPlot(plot, figure.data, { ...figure.layout, template }, CONFIG);
  plot.on("plotly_click", ({ points: [point] }) => isServed && point.customdata && location.assign(point.customdata));
  element.dataset.drawn = "";
}

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run a cell that starts like a formula.
  return `"${value.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
}

async function png({ title, subtitle, key, caption, figure }, shownWidth) {
  const width = Math.max(shownWidth, 900);
  const template = theme(1);
  // An image cannot use the page's typeface.
  template.layout.font.family = "Helvetica, Arial, sans-serif";
  placeLabels(figure, width - 32, template.layout.font);
  const { height, margin, showlegend } = figure.layout;
  const top = 76 + (showlegend ? 20 * Math.ceil(figure.data.length / 2) : 0);
  const bottom = caption ? 32 : 12;
  const corner = { xref: "paper", yref: "paper", x: 0, y: 1, xanchor: "left", yanchor: "top", xshift: -margin.l, showarrow: false };
  const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const layout = {
    ...figure.layout,
    template,
    annotations: [
      ...(figure.layout.annotations ?? []),
      { ...corner, text: `<b>${plain(title)}</b>`, yshift: top - 12, font: { size: 17, color: template.layout.font.color } },
      { ...corner, text: plain([subtitle, key].filter(Boolean).join(" · ")), yshift: top - 38 },
      { ...corner, text: plain(caption), y: 0, yshift: -margin.b - 4 },
    ],
    margin: { l: margin.l + 16, r: margin.r + 16, t: top, b: margin.b + bottom },
  };
  return Plotly.toImage({ data: figure.data, layout }, { format: "png", width, height: height + top + bottom, scale: 2 });
}

function csv({ table }) {
  const text = table.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
  return `data:text/csv;charset=utf-8,${encodeURIComponent(`\ufeff${text}`)}`;
}

async function save(element, format) {
  const chart = read(element);
  const link = document.createElement("a");
  link.href = format === "png" ? await png(chart, element.clientWidth / zoom()) : csv(chart);
  link.download = `${[chart.title, chart.subtitle.split(/[.;]/)[0]].join(" ").trim().toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.${format}`;
  link.click();
}

const charts = [...document.querySelectorAll(".chart")];

async function drawAll() {
  await document.fonts.ready; // Text is measured.
  const distance = (element) => Math.abs(element.getBoundingClientRect().top);
  for (const element of [...charts].sort((a, b) => distance(a) - distance(b))) {
    await draw(element);
    // The nearest charts are painted before the others are drawn.
    await new Promise((resume) => setTimeout(resume));
  }
}

for (const element of document.querySelectorAll("[data-saves]")) {
  for (const button of element.querySelectorAll("[data-save]")) {
    button.addEventListener("click", () => save(element, button.dataset.save));
  }
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
let drawnWidth = innerWidth;
let redrawing;
addEventListener("resize", () => {
  // A phone also resizes, in height alone, whenever its address bar slides away.
  if (innerWidth === drawnWidth) return;
  drawnWidth = innerWidth;
  clearTimeout(redrawing);
  redrawing = setTimeout(drawAll, 150);
});
drawAll();
