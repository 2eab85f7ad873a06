// Memory over the step, what is live at its peak, and the peak of each stage.

// By the names of MemoryKindName. What lasts longest lies lowest.
const MEMORY_KINDS = {
  parameters: {label: "Parameters", color: "blue"},
  optimizer_state: {label: "Optimizer state", color: "green"},
  gradients: {label: "Gradients", color: "teal"},
  activations: {label: "Activations", color: "purple"},
  gathered_weights: {label: "Gathered weights", color: "pink"},
  communication: {label: "Communication buffers", color: "orange"},
  workspace: {label: "Workspace", color: "sky"},
};
const UNUSED = {label: "Alignment and gaps", color: "gray"};

// `bytes` has a number for each of data.memory.kinds.
function layers(bytes) {
  const values = new Map(data.memory.kinds.map((kind, i) => [kind, bytes[i]]));
  return Object.entries(MEMORY_KINDS).map(([kind, look]) => ({...look, value: values.get(kind)}));
}

function layersAtPeak({at_peak, peak_bytes}) {
  return [...layers(at_peak), {...UNUSED, value: peak_bytes - sum(at_peak)}]
      .filter(({value}) => value > 0);
}

const layerLines = (parts) => parts.filter(({value}) => value > 0).reverse()
    .map((part) => [swatch(part), ` ${formatBytes(part.value)}`]);

// The device's memory is drawn only if that leaves the data enough of the chart.
function bytesAxis(peak, device) {
  const most = device < 2.5 * peak ? Math.max(peak, device) : peak;
  return valueAxis(most, formatBytes, (BYTES.find(([size]) => most >= 2 * size) ?? [1])[0]);
}

function limitLine(bytes, axis, [left, right], toY) {
  return bytes <= axis.high && [
    shape("path", {class: "limit", d: `M${left} ${toY(bytes)}H${right}`}),
    shape("text", {class: "label", x: right, y: toY(bytes) - 5, "text-anchor": "end"},
          `device: ${formatBytes(bytes)}`),
  ];
}

function memoryCurve() {
  const {curve, peak_bytes, device_bytes} = data.memory;
  const columns = curve.map(layers);
  const timeOf = (column) => (column / curve.length) * data.step_seconds;
  const x = {low: 0, high: data.step_seconds, ticks: (px) => timeTicks(0, data.step_seconds, px)};
  const y = bytesAxis(peak_bytes, device_bytes);
  const drawing = chart({label: "Memory over the step", height: 250, x, y}, (toX, toY) => {
    // Each layer covers all below it, so the highest is painted first.
    const areas = columns[0].map(({color}, layer) => {
      if (columns.every((column) => column[layer].value === 0)) return false;
      const tops = columns.map((column, i) => {
        const top = sum(column.slice(0, layer + 1).map(({value}) => value));
        return `V${toY(top).toFixed(1)}H${toX(timeOf(i + 1)).toFixed(1)}`;
      });
      return shape("path", {d: `M${toX(0)} ${toY(0)}${tops.join("")}V${toY(0)}Z`,
                            style: `fill:${paint(color)}`});
    });
    return [areas.reverse(), limitLine(device_bytes, y, [toX(0), toX(x.high)], toY)];
  });
  return withTooltip(drawing, (pixel) => {
    const column = Math.floor(ratio(drawing.valueAt(pixel), data.step_seconds) * curve.length);
    return columns[column] && [
      element("b", `${formatBytes(sum(curve[column]))} at ${formatSeconds(timeOf(column))}`),
      ...layerLines(columns[column]),
    ];
  });
}

function stagePeaks() {
  const {stages, peak_bytes} = data.memory;
  const ticks = (pixels) => roundTicks(0, stages.length - 1, pixels / 40)
      .filter(Number.isInteger).map((stage) => [stage, String(stage)]);
  const x = {low: -0.5, high: stages.length - 0.5, ticks};
  const device = largest(stages.map((stage) => stage.device_bytes));
  const y = bytesAxis(largest([peak_bytes, ...stages.map((stage) => stage.peak_bytes)]), device);
  const drawing = chart({label: "The peak of each stage", height: 150, x, y}, (toX, toY) =>
    stages.map((stage, i) => {
      let top = 0;
      const bars = layersAtPeak(stage).map(({color, value}) => shape("rect", {
        x: toX(i - 0.4), width: toX(0.8) - toX(0), y: toY((top += value)),
        height: toY(0) - toY(value), style: `fill:${paint(color)}`,
      }));
      const limit = `M${toX(i - 0.5)} ${toY(stage.device_bytes)}H${toX(i + 0.5)}`;
      return [bars, stage.device_bytes <= y.high && shape("path", {class: "limit", d: limit})];
    }));
  return withTooltip(drawing, (pixel) => {
    const stage = stages[Math.round(drawing.valueAt(pixel))];
    return stage && [element("b", `${formatBytes(stage.peak_bytes)} on rank ${stage.rank}`),
                     ...layerLines(layersAtPeak(stage))];
  });
}

function memorySection() {
  const {rank, peak_bytes, peak_section, peak_place, live, stages} = data.memory;
  const byKind = table([
    ["kind", "word", swatch],
    ["size", "number", ({value}) => formatBytes(value)],
    ["share", "number", ({value}) => formatShare(ratio(value, peak_bytes))],
  ], layersAtPeak(data.memory).reverse());
  const byValue = table([
    ["value", "name", (row) => swatch({...MEMORY_KINDS[row.kind], label: valueName(row)})],
    ["count", "number.wide-only", (row) => formatAmount(row.count)],
    ["size", "number", (row) => formatBytes(row.bytes)],
  ], live, 6);
  const seen = layers(data.memory.kinds.map((_, i) => largest(data.memory.curve.map((c) => c[i]))));
  return section(
      "memory", "Memory over the step",
      [data.ranks > 1 && `On rank ${rank}, which has the least to spare. `,
       `The peak of ${formatBytes(peak_bytes)} comes in the ${peak_section.replace("_", " ")}`,
       " pass", peak_place ? [", at ", code(peak_place)] : "", "."],
      legend(seen.filter(({value}) => value > 0)), memoryCurve(),
      element("div.columns", block("At the peak", byKind),
              block("The largest values then", byValue)),
      stages.length > 1 && block("The peak of each stage", stagePeaks()));
}
