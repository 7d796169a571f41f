// What each layer does in the emitted plan: the critical path, the roofline, and the tilings.

const kindOf = (step) => (step.is_int8 ? `int8 ${step.kind}` : step.kind);
const layers = steps.map((step, index) => ({ ...step, title: kindOf(step), index, start: Infinity, end: 0, work: 0 }));
// A group is shown as one layer, in the place of its last step.
for (const layer of layers.filter((it) => it.earlier_steps)) {
  const members = steps.slice(layer.index - layer.earlier_steps, layer.index + 1);
  layer.title = members.map(kindOf).join(" + ");
  layer.flop = sum(members, (step) => step.flop);
  layer.bytes = sum(members, (step) => step.bytes);
}
const groups = layers.filter((layer) => layer.tasks);
for (const task of truest.tasks) {
  const layer = layers[task.step];
  layer.start = Math.min(layer.start, task.ready);
  layer.end = Math.max(layer.end, task.end);
  layer.work += task.end - task.ready;
}
// A link is one layer's stretch of the critical path, with the wait that leads to it.
const links = [];
truest.path.forEach((task, i) => {
  const before = truest.path[i - 1]?.end ?? 0, start = Math.max(task.ready, before);
  if (links.at(-1)?.index !== task.step) links.push({ ...layers[task.step], task, from: before, gap: 0, work: 0 });
  links.at(-1).gap += start - before;
  links.at(-1).work += task.end - start;
});

const lasts = (layer) => Math.max(layer.end - layer.start, 1e-3);
const intensity = (layer) => layer.flop / layer.bytes || 0;
const rate = (layer) => layer.flop / lasts(layer) / 1e6;
const roof = (flopPerByte, gbPerS, isInt8) => Math.min((isInt8 ? 2 : 1) * gpu.peak_tflop_per_s, (flopPerByte * gbPerS) / 1000);

function tilingOf(step) {
  const warps = step.kind === "matmul" && !step.earlier_steps ? `, warps ${step.warps.join("×")}, ${counted(step.stages, "stage")}` : "";
  return `${step.tile.join("×")}${step.width ? `, width ${step.width}` : ""}${warps}${step.splits > 1 ? `, split ${step.splits}` : ""}`;
}

const NAME_COLUMN = {
  title: "Layer",
  isText: true,
  value: (layer) => layer.index,
  show: (_, layer) => html("span", { tip: `${layer.name}\n${report.models[layer.model].name}` }, dot(layer.model), layer.name),
};

function pathSection() {
  const gaps = sum(links, (link) => link.gap), work = sum(links, (link) => link.work);
  const strip = links.map((link) => [
    html("span", { style: `flex:${1000 * link.gap};background:var(--line)` }),
    html("span", { style: `flex:${1000 * link.work};background:${colourOf(link.model)}`, tip: describeTask(link.task) }),
  ]);
  return section("critical-path", "Critical path", truest.source,
    `${counted(links.length, "link")}, each held up by the one before, as its input or in its block: ` +
    `${micros(work)} of work and ${micros(gaps)} of waiting.`,
    html("div", { class: "strip" }, strip),
    table([
      { title: "From", value: (link) => link.from, show: micros },
      NAME_COLUMN,
      { title: "Wait", value: (link) => link.gap, show: micros },
      { title: "Work", value: (link) => link.work, show: micros },
      { title: "Share", value: (link) => (link.gap + link.work) / (work + gaps), show: percent },
    ], links));
}

function rooflineSection() {
  const shown = layers.filter((layer) => layer.flop > 0 && layer.work > 0);
  const decade = (value, round) => 10 ** round(Math.log10(value));
  const least = (value) => decade(shown.reduce((low, layer) => Math.min(low, value(layer)), 1), Math.floor);
  const ridge = (gbPerS) => (1000 * gpu.peak_tflop_per_s) / gbPerS;
  const across = { label: "FLOP for each byte", isLog: true, low: least(intensity),
    high: decade(Math.max(most(shown, intensity), 2 * ridge(gpu.dram_gb_per_s)), Math.ceil) };
  const up = { label: "TFLOP/s", isLog: true, low: least(rate), high: 2 * Math.max(gpu.peak_tflop_per_s, most(shown, rate)) };
  const heaviest = most(shown, (layer) => layer.work);
  const roofLine = (x, y, gbPerS, name, kind) => {
    const start = Math.max(across.low, (1000 * up.low) / gbPerS), named = Math.sqrt(start * ridge(gbPerS));
    const points = [start, ridge(gbPerS), across.high].map((at) => `${x(at)},${y(roof(at, gbPerS))}`);
    const place = kind ? { x: x(named) - 8, y: y(roof(named, gbPerS)) - 4, "text-anchor": "end" }
                       : { x: x(start * 1.6), y: y(roof(start, gbPerS)) + 6 };
    return [svg("polyline", { class: `rule ${kind}`, points: points.join(" ") }), svg("text", place, name)];
  };
  return section("roofline", "Roofline", truest.source,
    "Each layer from its first task's start to its last one's end, while it shares the GPU. A dot's area is its tasks' time.",
    chart(across, up, (x, y) => [
      roofLine(x, y, gpu.dram_gb_per_s, "DRAM", ""),
      roofLine(x, y, gpu.l2_gb_per_s, "L2", "dashed"),
      shown.map((layer) => svg("circle", {
        cx: x(intensity(layer)), cy: y(rate(layer)), r: 2.5 + 7 * Math.sqrt(layer.work / heaviest),
        fill: colourOf(layer.model), "fill-opacity": 0.65,
        tip: `${layer.name}\n${rounded(rate(layer))} TFLOP/s, ${rounded(intensity(layer))} FLOP a byte\n${tilingOf(layer)}`,
      })),
    ]));
}

function layersSection() {
  const list = table([
    NAME_COLUMN,
    { title: "Kind", isText: true, value: (layer) => layer.title },
    { title: "Rows × columns × depth", value: (layer) => layer.flop, show: (_, layer) => layer.size.join("×") },
    { title: "Tile", isText: true, value: tilingOf },
    { title: "Tasks", value: (layer) => layer.tasks },
    { title: "Starts", value: (layer) => layer.start, show: micros },
    { title: "Lasts", value: lasts, show: micros },
    { title: "TFLOP/s", value: rate, show: (value) => rounded(value, 2) },
    { title: "Of L2's roof", value: (layer) => rate(layer) / roof(intensity(layer), gpu.l2_gb_per_s, layer.is_int8) || 0, show: percent },
  ], groups);
  const filter = ({ target }) => list.querySelectorAll("tbody tr").forEach((line) => {
    line.hidden = !line.textContent.toLowerCase().includes(target.value.toLowerCase());
  });
  return section("layers", "Layers", truest.source,
    html("span", { class: "bar", style: "margin:0" }, `${counted(layers.length, "step")} after fusion${groups.length < layers.length ? `, in ${counted(groups.length, "group")}` : ""}. A title sorts by its column.`,
      html("input", { class: "end", type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: filter })),
    list);
}
