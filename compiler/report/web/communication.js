// The traffic by group, the sizes of messages, and the collectives that hold compute up.

const groupOf = (row) =>
    [row.kind, row.axes.length > 0 && [faint(" over "), code(row.axes.join("+"))]];

const exposedShare = (row) => shareOfStep(row.exposed_seconds / data.schedule.stages);

function messageSizes(histogram) {
  const most = largest(histogram.map((bin) => bin.count));
  return table([
    ["message", "word", (bin) => `${formatBytes(bin.least_bytes)} – ${formatBytes(bin.most_bytes + 1)}`],
    ["calls", "number", (bin) => formatAmount(bin.count)],
    ["", "gauge.wide-only", (bin) => bar([{color: "orange", value: bin.count}], most)],
    ["exposed", "number", exposedShare],
  ], histogram);
}

function communicationSection() {
  const {traffic, histogram, collectives, families} = data.communication;
  const title = "Communication";
  if (traffic.length === 0) return section("communication", title, "No rank talks to another.");
  const byGroup = table([
    ["collective", "name", groupOf],
    ["calls", "number", (row) => formatAmount(row.count)],
    ["received", "number", (row) => formatBytes(row.bytes_received)],
  ], traffic);
  const byValue = table([
    ["value", "name", (row) =>
        [valueName(row), row.values > 1 && faint(` and ${formatAmount(row.values - 1)} more`)]],
    ["collective", "name", groupOf],
    ["pass", "word.wide-only", (row) => row.part],
    ["message", "number.wide-only", (row) => formatBytes(row.bytes)],
    ["calls", "number.wide-only", (row) => formatAmount(row.count)],
    ["time", "number.wide-only", (row) => formatSeconds(row.seconds)],
    ["exposed", "number", exposedShare],
  ], collectives, 8);
  const stages = data.schedule.stages > 1 &&
      ", averaged over the stages. Calls and times of messages are summed over a rank of each";
  return section(
      "communication", title,
      ["Exposed is the share of the step in which a collective runs and no kernel does", stages, "."],
      element("div.columns", block("In a step, on the rank that receives most", byGroup),
              block("Message sizes", messageSizes(histogram))),
      block("The most exposed collectives", byValue),
      families > collectives.length &&
          element("p.faint", code("apcc estimate --communication"), " lists the others too."));
}
