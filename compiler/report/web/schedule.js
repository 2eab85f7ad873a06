// The schedule: a lane of calls for each stage, and one rank's instructions by stream.

const PASSES = {
  forward: {label: "Forward", color: "blue"},
  backward: {label: "Backward", color: "teal"},
  recomputed: {label: "Recomputation", color: "purple"},
  weight_gradient: {label: "Weight gradients", color: "pink"},
  update: {label: "Update", color: "green"},
  prologue: {label: "Preparation", color: "sky"},
  transfer: {label: "Communication", color: "orange"},
};
const passOf = (name) => PASSES[name] ?? PASSES.prologue;

// From the numbers that compiler/report/schedule_data.cc packs.
function unpackSlices(numbers) {
  const tick = data.step_seconds / data.schedule.ticks;
  const slices = [];
  for (let i = 0, now = 0; i < numbers.length; i += 4) {
    const [what, microbatch, gap, length] = numbers.slice(i, i + 4);
    slices.push({what, microbatch, start: (now + gap) * tick, finish: (now + gap + length) * tick});
    now += gap + length;
  }
  return slices;
}

function sliceDetails({microbatch, start, finish}, hasMicrobatch) {
  const piece = hasMicrobatch ? `micro-batch ${microbatch}, ` : "";
  return faint(`${piece}${formatSeconds(finish - start)} from ${formatSeconds(start)} on`);
}

function stageLane(row) {
  const count = data.schedule.rows.length;
  const slices = unpackSlices(row.calls);
  const isPiece = ({what}) =>
      data.schedule.microbatches > 1 && !["update", "prologue"].includes(row.sections[what]);
  for (const slice of slices) {
    slice.pass = passOf(row.sections[slice.what]);
    slice.color = slice.pass.color;
    slice.text = isPiece(slice) ? String(slice.microbatch) : slice.pass.label;
  }
  return {
    label: `rank ${row.rank}`,
    height: Math.max(4, Math.min(22, Math.floor(300 / count) - 1)),
    gap: count > 16 ? 1 : 2,
    slices,
    describe: (slice) => [[swatch(slice.pass), ` on rank ${row.rank}`],
                          sliceDetails(slice, isPiece(slice))],
  };
}

function streamLanes() {
  const {streams, instructions, names, known_seconds} = data.schedule.detail;
  const lanes = streams.map((events, stream) => ({
    label: `stream ${stream}`,
    height: 16,
    gap: 2,
    known: known_seconds,
    slices: unpackSlices(events).map((slice) => {
      const [operation, name, module, pass] = instructions[slice.what].map((i) => names[i]);
      return {...slice, color: passOf(pass).color, text: operation, name, module};
    }),
    describe: (slice) => [
      [swatch({color: slice.color, label: slice.text}), " ", code(slice.name)],
      slice.module && code(slice.module),
      sliceDetails(slice, data.schedule.microbatches > 1),
    ],
  })).filter(({slices}) => slices.length > 0);
  if (lanes.length > 0) lanes[0].gap = 16;
  return lanes;
}

function scheduleSection() {
  const {rows, stages, detail} = data.schedule;
  const lanes = [...rows.map(stageLane), ...streamLanes()];
  const colors = new Set(lanes.flatMap(({slices}) => slices.map(({color}) => color)));
  const looks = Object.values(PASSES);
  const [drawing, buttons] = laneChart("The schedule of a step", lanes, data.step_seconds);
  const shown = rows.length < stages ? `${rows.length} of the ${stages} stages` : "each stage";
  const above = stages > 1 ? `The passes of ${shown}` : "The passes of the step";
  const below = detail.known_seconds === undefined ? "each instruction" : "the first instructions";
  return section(
      "schedule", "Schedule",
      `${above}, and below, ${below} of rank ${detail.rank}. Drag to zoom.`,
      element("div.row.spread", legend(looks.filter(({color}) => colors.has(color))), buttons),
      drawing);
}
