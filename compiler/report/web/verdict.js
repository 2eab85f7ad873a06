// Whether the plan fits, how long a step takes, and what is most to blame.

function headline() {
  const step = `A step takes an estimated ${formatSeconds(data.step_seconds)}`;
  const {peak_bytes, device_bytes} = data.memory;
  if (data.fits) return element("h2", element("span.good", "The plan fits."), ` ${step}.`);
  return element("h2", element("span.bad", "The plan does not fit."),
                 ` Rank ${data.memory.rank} is ${formatBytes(peak_bytes - device_bytes)} short.`);
}

function adviceTable() {
  return data.memory.advice.length > 0 && element("div.advice", table([
    ["what would help", "name", (advice) => code(advice.flags)],
    ["estimated peak", "number", (advice) => formatBytes(advice.peak_bytes)],
    ["fits", "number", ({fits}) => (fits ? element("span.good", "yes") : "no")],
  ], data.memory.advice));
}

// The activity that takes longest, of those that are not the model's own products.
function largestOverhead() {
  const overheads = activities().filter(({key}) => key !== "products" && key !== "attention");
  return overheads.sort((a, b) => b.value - a.value)[0];
}

function blame() {
  const [operation] = data.time.operations;
  const [memory] = layersAtPeak(data.memory).sort((a, b) => b.value - a.value);
  return element(
      "p",
      operation && ["The costliest operation is ", element("b", operation.operation),
                    operation.place ? [" in ", code(operation.place)] : "",
                    ` (${shareOfStep(operation.seconds)}). `],
      memory && ["The largest part of the peak is ", element("b", memory.label.toLowerCase()),
                 ` (${formatBytes(memory.value)}).`]);
}

function verdictSection() {
  const {peak_bytes, device_bytes} = data.memory;
  const overhead = largestOverhead();
  const tiles = element(
      "div.tiles",
      tile("Step time, estimated", formatSeconds(data.step_seconds),
           `on ${counted(data.ranks, "rank")}`),
      tile("Peak memory", formatBytes(peak_bytes),
           `${formatShare(ratio(peak_bytes, device_bytes))} of ${formatBytes(device_bytes)}`),
      tile("MFU, estimated", formatShare(data.mfu), "of the devices' dense peak"),
      data.schedule.stages > 1 &&
          tile("Pipeline bubble", formatShare(data.bubble_fraction), "averaged over stages"),
      overhead && tile("Largest overhead", shareOfStep(overhead.value), swatch(overhead)));
  const notes = data.notes.length > 0 && element(
      "details",
      element("summary.faint", `${counted(data.notes.length, "note")} from the compiler`),
      element("ul", data.notes.map((note) => element("li", note))));
  const card = element("section", headline(), tiles, blame(), adviceTable(), notes);
  card.classList.toggle("fails", !data.fits);
  return set(card, {id: "verdict"});
}
