// The headline, the arena and the search, and the order of the page's sections.

function heading() {
  const { models, predicted_us: predicted } = report;
  const rival = (isFused ? ["multi_stream", "stages", "grouped_streams", "branches", "sequential"] : ["fused"]).reduce((a, b) => (predicted[b] < predicted[a] ? b : a));
  const figure = (label, value, source, remark) =>
    html("div", { class: "figure" }, label, " ", source && sourceTag(source), html("b", {}, value), html("span", { class: "faint" }, remark));
  const finish = (model) => most(truest.tasks.filter((task) => task.model === model), (task) => task.end);
  const gflop = sum(models, (model) => model.gflop);
  return [
    html("header", {}, html("div", { class: "brand" }, "WEFT"),
      html("h1", {}, `${counted(models.length, "model")} in ${isFused ? "one kernel" : counted(groups.length, "kernel")} on ${report.gpu_product}`),
      html("div", { class: "legend" }, models.map((model, i) =>
        html("span", { class: "chip" }, dot(i), model.name,
          html("span", { class: "faint" }, ` ${rounded(model.gflop, 2)} GFLOP, done at ${micros(finish(i))} ${truest.source}`))))),
    html("div", { class: "figures" },
      figure("Latency", micros(truest.total), truest.source,
        truest.device ? `${micros(predicted[emitted])} predicted` : `the lower bound is ${micros(predicted.lower_bound)}`),
      figure("Speed-up", times(predicted[rival] / predicted[emitted]), "predicted", `over ${PLAN_NAMES[rival].toLowerCase()}`),
      figure("Arithmetic", `${rounded((1000 * gflop) / truest.total || 0)} TFLOP/s`, truest.source,
        `${percent((1000 * gflop) / truest.total / gpu.peak_tflop_per_s)} of the tensor cores' peak`),
      figure("Launches", isFused ? `1, not ${steps.length}` : `${groups.length} in a graph`, null, `${counted(truest.tasks.length, "task")} in ${report.precision}`)),
  ];
}

function arenaSection() {
  const bases = report.models.map((_, i) => sum(report.models.slice(0, i), (model) => model.arena_bytes));
  const total = sum(report.models, (model) => model.arena_bytes);
  const [unit, unitName] = total > 2 ** 21 ? [2 ** 20, "MiB"] : [2 ** 10, "KiB"];
  const block = (x, y, slot) => {
    const users = truest.tasks.slice(...slot.tickets), bottom = (bases[slot.model] + slot.offset) / unit;
    const from = users[0]?.taken ?? 0, to = users.at(-1)?.end ?? 0, top = y(bottom + slot.bytes / unit);
    return svg("rect", {
      x: x(from), width: Math.max(x(to) - x(from), 1), y: top, height: Math.max(y(bottom) - top, 0.5),
      fill: colourOf(slot.model), "fill-opacity": 0.6, stroke: "var(--card)", "stroke-width": 0.4,
      tip: `${slot.name}\n${bytes(slot.bytes)}, from ${micros(from)} to ${micros(to)}`,
    });
  };
  return section("arena", "Arena", truest.source,
    `${bytes(sum(analysis.slots, (slot) => slot.bytes))} of activations take turns in ${bytes(total)}. ` +
    `The weights take ${bytes(sum(report.models, (model) => model.weight_bytes))}.`,
    chart({ label: "µs", low: 0, high: truest.total }, { label: unitName, low: 0, high: total / unit || 1 },
      (x, y) => analysis.slots.map((slot) => block(x, y, slot))));
}

function searchSection() {
  const found = analysis.milestones;
  if (!found.length) return section("search", "Search", null, "The schedule was given, so there was no search.");
  const [first, best] = [found[0][1], found.at(-1)[1]], bound = report.predicted_us.lower_bound;
  const across = { label: "schedules judged", low: 0, high: 1.05 * Math.max(most(found, ([count]) => count), 6) };
  return section("search", "Search", "predicted",
    `From ${micros(first)} for the first fused schedule to ${micros(best)}, in ${counted(found.length - 1, "improvement")}.`,
    chart(across, { label: "µs", low: 0, high: 1.08 * most(found, ([, us]) => us) }, (x, y) => [
      svg("line", { class: "dashed", x1: x(0), x2: x(across.high), y1: y(bound), y2: y(bound) }),
      svg("text", { x: x(across.high) - 4, y: y(bound) + 14, "text-anchor": "end" }, "lower bound"),
      svg("path", { class: "rule accent",
        d: `M${x(found[0][0])},${y(first)}${found.map(([count, us]) => `H${x(count)}V${y(us)}`).join("")}H${x(across.high)}` }),
      found.map(([count, us]) => svg("circle", { cx: x(count), cy: y(us), r: 2.5, fill: "var(--accent)", tip: `${micros(us)}\nafter ${counted(count, "schedule")}` })),
    ]));
}

function energySection() {
  const plot = new DOMParser().parseFromString(analysis.energy_plot, "image/svg+xml").documentElement;
  return section("energy", "Energy", "predicted",
    "Each core clock, and their Pareto front. The command weft energy chooses one for a deadline and a frame rate.", plot);
}

function footer() {
  const { warps, blocks_per_sm, registers, shared_bytes, spill_bytes, tile_variants } = report.kernel;
  return html("footer", {},
    `Weft ${report.weft_version}, sm_${report.architecture}. ${isFused ? "" : `Separate kernels, ${report.plan_reason}. At most `}${counted(warps, "warp")} a block, ` +
    `${counted(blocks_per_sm, "block")} an SM, ${counted(tile_variants, "tile variant")}, ${registers} registers, ` +
    `${bytes(shared_bytes)} shared, ${bytes(spill_bytes)} spilled. Predicted times are the cost model's, ` +
    "simulated ones the virtual GPU's, and measured ones a real GPU's.");
}

document.title = `Weft: ${report.models.map((model) => model.name).join(" + ")}`;
filled(document.querySelector("main"), {}, [
  heading(),
  timelineSection(),
  html("div", { class: "pair" }, pathSection(), rooflineSection()),
  layersSection(),
  html("div", { class: "pair" }, arenaSection(), searchSection()),
  energySection(),
  footer(),
]);
repaint();
addEventListener("resize", repaint);
matchMedia("(prefers-color-scheme: dark)").onchange = repaint;
