// What the sections share: the data, and small builders. Names from a model only ever become text
// nodes, never markup. The page's scripts are joined into one module.

const analysis = JSON.parse(document.getElementById("analysis").textContent);
const { report, steps, gpu } = analysis;

const PALETTE = ["#3b82f6", "#f59e0b", "#10b981", "#e8559a", "#8b5cf6", "#06b6d4", "#ef4444", "#84a31c"];
const colourOf = (model) => PALETTE[model] ?? `hsl(${(model * 137.5) % 360} 60% 55%)`;
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

const PLAN_NAMES = {
  fused: "One kernel",
  branches: "A kernel for each group, with branches side by side",
  grouped_streams: "Streams with a kernel for each group",
  stages: "Streams with searched barriers",
  multi_stream: "A stream for each model",
  sequential: "One stream",
};

const emitted = report.emitted ?? "fused", isFused = emitted === "fused";
const titleOf = (plan) => (plan === emitted ? `Weft: ${PLAN_NAMES[plan].toLowerCase()}` : PLAN_NAMES[plan]);

const timelines = analysis.timelines.map(({ tasks: flat, critical_path, ...rest }) => {
  const tasks = [];
  for (let i = 0; i < flat.length; i += 5) {
    const [taken, ready, end] = flat.slice(i + 2, i + 5).map((ns) => ns / 1000);
    tasks.push({ step: flat[i], model: steps[flat[i]].model, sm: flat[i + 1], taken, ready, end });
  }
  const last = tasks.reduce((latest, task) => Math.max(latest, task.end), 0);
  const total = rest.source === "predicted" ? report.predicted_us[rest.plan] : last;
  return { ...rest, tasks, total, path: critical_path.map((i) => tasks[i]).reverse() };
});
const truest = timelines[0]; // the device's own where there is one

const rounded = (value, digits = 3) =>
  value.toLocaleString("en", Math.abs(value) >= 10 ** digits
    ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
const micros = (us) => `${rounded(us)} µs`;
const times = (ratio) => `${ratio.toFixed(2)}×`;
const percent = (share) => `${rounded(100 * share || 0, 2)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const most = (items, value) => items.reduce((top, item) => Math.max(top, value(item)), 0);

function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${rounded(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8);
  const top = Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8);
  Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
}

function filled(node, { tip, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  if (tip) {
    node.onpointermove = (event) => showTip(event, tip);
    node.onpointerleave = (event) => showTip(event, null);
  }
  for (const child of children.flat(Infinity)) node.append(child ?? "");
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const dot = (model) => html("span", { class: "dot", style: `background:${colourOf(model)}` });
const sourceTag = (source) => html("span", { class: "source" }, source);

const section = (id, title, source, lead, ...body) =>
  html("section", { id }, html("h2", {}, title, " ", source && sourceTag(source)), html("p", {}, lead), body);

// Round numbers from `low` to `high`, about `count` of them.
function ticks(low, high, count) {
  const rough = (high - low) / count || 1, power = 10 ** Math.floor(Math.log10(rough));
  const pitch = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / pitch);
  return Array.from({ length: Math.floor(high / pitch) - first + 1 }, (_, i) => (first + i) * pitch);
}

// An axis is {low, high, label, isLog}. `draw(x, y)` gets the two scales, and returns the marks.
function chart(across, up, draw, { width = 580, height = 320 } = {}) {
  const [left, right, top, bottom] = [58, width - 20, 10, height - 38];
  const scale = ({ low, high, isLog }, from, to) => {
    const bend = isLog ? Math.log : (value) => value;
    return (value) => from + ((to - from) * (bend(value) - bend(low))) / (bend(high) - bend(low) || 1);
  };
  const marks = ({ low, high, isLog }) =>
    isLog ? ticks(Math.log10(low), Math.log10(high), 12).filter((power) => power % 1 === 0).map((power) => 10 ** power)
          : ticks(low, high, 6);
  const x = scale(across, left, right), y = scale(up, bottom, top);
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${up.label} against ${across.label}` },
    marks(across).map((at) => [
      svg("line", { class: "grid", x1: x(at), x2: x(at), y1: top, y2: bottom }),
      svg("text", { x: x(at), y: bottom + 15, "text-anchor": "middle" }, rounded(at, 4)),
    ]),
    marks(up).map((at) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(at), y2: y(at) }),
      svg("text", { x: left - 6, y: y(at) + 4, "text-anchor": "end" }, rounded(at, 4)),
    ]),
    svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, across.label),
    svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, up.label),
    draw(x, y));
}

// A column is {title, value(row), show(value, row), isText}. A click on its title sorts by it.
function table(columns, rows) {
  const body = html("tbody"), kind = (column) => ({ class: column.isText ? "text" : "" });
  const lines = new Map(rows.map((row) => [row, html("tr", {}, columns.map((column) =>
    html("td", kind(column), (column.show ?? String)(column.value(row), row))))]));
  const fill = (ordered) => ordered.forEach((row) => body.append(lines.get(row)));
  const titles = columns.map((column) => html("th", { ...kind(column), onclick: ({ target }) => {
    const sign = target.ariaSort === "descending" ? 1 : -1;
    titles.forEach((title) => title.removeAttribute("aria-sort"));
    target.ariaSort = sign > 0 ? "ascending" : "descending";
    fill([...rows].sort((a, b) => sign * ((column.value(a) > column.value(b)) - (column.value(a) < column.value(b)))));
  } }, column.title));
  fill(rows);
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, titles)), body));
}
