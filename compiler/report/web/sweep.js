// The page of `apcc sweep --report`.

const SERIES_COLORS = ["blue", "orange", "teal", "purple", "green", "pink", "sky", "gray"];

const fitting = data.rows.filter((row) => row.fits);
const kinds = [...new Set(data.rows.map((row) => row.kind))].map(
    (label, i) => ({label, color: SERIES_COLORS[i % SERIES_COLORS.length]}));
const hasPrices = fitting.some((row) => row.cost !== null);
const rowNamed = (name) => data.rows.find((row) => row.cluster === name);
const lookOf = (row) => ({...kinds.find(({label}) => label === row.kind), label: row.cluster});

const DAYS = [[1, "days"], [1 / 24, "h"], [1 / 1440, "min"], [1 / 86400, "s"]].map(
    ([size, name]) => [size, "\u00a0" + name]);
const formatDays = (days) => withUnit(days, DAYS, "0");
const formatCost = (row) => (row.cost === null ? "–" : formatAmount(row.cost));

function outcome(row) {
  if (row.fits) return row.layout;
  return element("span.bad", row.error ? `No plan: ${row.error}` :
      `Nothing fits: the smallest needs ${formatBytes(row.peak_memory_bytes)} of ` +
      formatBytes(row.device_memory_bytes));
}

function sweepVerdict() {
  const [fastest, cheapest] = [rowNamed(data.fastest), rowNamed(data.cheapest)];
  const card = set(element("section"), {id: "verdict"});
  if (!fastest) {
    card.classList.add("fails");
    return fill(card, {}, [element("h2.bad", "Nothing fits on any of these clusters.")]);
  }
  const thriftiest = fitting.reduce((a, b) => (b.device_hours < a.device_hours ? b : a));
  return fill(card, {}, [
    element("h2", `${fastest.cluster} is fastest, at an estimated ${formatDays(fastest.days)}.`,
            cheapest && ` ${cheapest === fastest ? "It" : cheapest.cluster} is cheapest.`),
    element(
        "div.tiles",
        tile("Fastest step", formatSeconds(fastest.step_seconds), swatch(lookOf(fastest))),
        cheapest && tile("Least cost", formatCost(cheapest), swatch(lookOf(cheapest)),
                         `, in ${formatDays(cheapest.days)}`),
        tile("Fewest device-hours", formatAmount(thriftiest.device_hours),
             swatch(lookOf(thriftiest))),
        tile("Clusters with a plan", formatAmount(fitting.length), `of ${data.rows.length}`)),
  ]);
}

// Sizes tend to double, so their axis is logarithmic.
function deviceAxis() {
  const sizes = [...new Set(data.rows.map((row) => row.devices))].sort((a, b) => a - b);
  const [low, high] = [Math.log2(sizes[0]) - 0.25, Math.log2(sizes.at(-1)) + 0.25];
  const ticks = (pixels) => {
    const kept = [];
    for (const size of sizes) {
      const apart = (Math.log2(size) - (kept.at(-1)?.[0] ?? -Infinity)) / (high - low);
      if (apart * pixels > 44) kept.push([Math.log2(size), formatAmount(size)]);
    }
    return kept;
  };
  return {low, high, ticks};
}

// A line for each kind of cluster.
function plot(title, key, format, unit) {
  const rows = fitting.filter((row) => row[key] !== null).sort((a, b) => a.devices - b.devices);
  const y = valueAxis(largest(rows.map((row) => row[key])), format, unit);
  return block(title, chart({label: title, height: 220, x: deviceAxis(), y}, (toX, toY) =>
    kinds.map(({label, color}) => {
      const own = rows.filter((row) => row.kind === label);
      const points = own.map((row) => [toX(Math.log2(row.devices)), toY(row[key])]);
      return [
        shape("polyline", {points: points.join(" "), fill: "none", "stroke-width": 2,
                           style: `stroke:${paint(color)}`}),
        points.map(([cx, cy], i) => withTooltip(
            shape("circle", {cx, cy, r: 5, style: `fill:${paint(color)}`}),
            () => [swatch(lookOf(own[i])), format(own[i][key]), faint(own[i].layout)])),
      ];
    })));
}

function plotsSection() {
  const longest = largest(fitting.map((row) => row.days));
  const [unit, name] = DAYS.find(([size]) => longest >= 2 * size) ?? DAYS.at(-1);
  const amount = (value) => (value >= 1e4 ? formatCount(value) : formatAmount(value));
  return section(
      "plots", "By number of devices", "A cluster on which nothing fits has no point.",
      legend(kinds),
      element("div.columns",
              plot("Time of the run", "days", (days) => formatAmount(days / unit) + name, unit),
              hasPrices && plot("Cost", "cost", amount),
              plot("Device-hours", "device_hours", amount),
              plot("MFU", "mfu", (share) => `${formatAmount(100 * share)}%`)));
}

function rowsSection() {
  const figure = (title, text) => [title, "number", (row) => (row.fits ? text(row) : "–")];
  const columns = [
    ["cluster", "word", (row) => swatch(lookOf(row))],
    ["devices", "number", (row) => formatAmount(row.devices)],
    figure("step", (row) => formatSeconds(row.step_seconds)),
    figure("MFU", (row) => formatShare(row.mfu)),
    figure("device-hours", (row) => formatAmount(row.device_hours)),
    figure("days", (row) => formatAmount(row.days)),
    hasPrices && figure("cost", formatCost),
    ["layout", "name.long", outcome],
  ];
  return section("clusters", "Clusters", "The fastest plan that the search found on each.",
                 table(columns.filter(Boolean), data.rows));
}

data.title = data.model;
showPage([counted(data.steps, "step"), counted(data.rows.length, "cluster")],
         [sweepVerdict(), fitting.length > 0 && plotsSection(), rowsSection()].filter(Boolean));
