// Where the time goes.

// By the names of compiler/report/time_data.cc.
const ACTIVITIES = {
  products: {label: "Matrix products", color: "blue"},
  attention: {label: "Attention", color: "teal"},
  other: {label: "Other kernels", color: "sky"},
  recomputation: {label: "Recomputation", color: "purple"},
  update: {label: "Optimizer", color: "green"},
  communication: {label: "Exposed communication", color: "orange"},
  waiting: {label: "Waiting for other ranks", color: "gray"},
};

function activities() {
  return Object.entries(ACTIVITIES)
      .map(([key, look]) => ({...look, key, value: data.time.activities[key] ?? 0}))
      .filter(({value}) => value > 1e-9 * data.step_seconds);
}

const shareOfStep = (seconds) => formatShare(ratio(seconds, data.step_seconds));

function timeSection() {
  const parts = activities();
  const whole = bar(parts, data.step_seconds);
  whole.classList.add("large");
  parts.forEach((part, i) => withTooltip(whole.children[i], () => [
    swatch(part), `${formatSeconds(part.value)}, ${shareOfStep(part.value)} of the step`,
  ]));
  const byActivity = table([
    ["activity", "word", swatch],
    ["time", "number", ({value}) => formatSeconds(value)],
    ["share", "number", ({value}) => shareOfStep(value)],
  ], parts);
  const byOperation = table([
    ["operation", "word", (row) => swatch({...ACTIVITIES[row.activity], label: row.operation})],
    ["in", "name", (row) => code(row.place)],
    ["time", "number.wide-only", (row) => formatSeconds(row.seconds)],
    ["share", "number", (row) => shareOfStep(row.seconds)],
  ], data.time.operations, 6);
  const rank = data.ranks > 1 ? ` on rank ${data.time.rank}, which computes longest` : "";
  return section(
      "time", "Where the time goes",
      `One estimated step${rank}. Communication counts only where no kernel hides it.`, whole,
      element("div.columns", block("By activity", byActivity),
              block("The costliest operations", byOperation)));
}
