// Scales, ticks and the frame of a chart.

const SVG = document.getElementById("blank").namespaceURI;
const shape = (tag, attributes, ...children) =>
    fill(document.createElementNS(SVG, tag), attributes, children);

// At most about `count` round numbers.
function roundTicks(low, high, count) {
  if (!(high > low)) return [low];
  const least = (high - low) / Math.max(1, count);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= 0.999 * least);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high * (1 + 1e-9); ++i) ticks.push(i * step);
  return ticks;
}

// With as many digits as tell neighbouring ticks apart.
function timeTicks(low, high, pixels) {
  const ticks = roundTicks(low, high, pixels / 90);
  const [size, unit] = SECONDS.find(([size]) => high >= size) ?? SECONDS.at(-1);
  const step = ticks.length > 1 ? ticks[1] - ticks[0] : high - low || size;
  const digits = Math.max(0, Math.ceil(-Math.log10(step / size) - 1e-6));
  return ticks.map((tick) => [tick, tick === 0 ? "0" : (tick / size).toFixed(digits) + unit]);
}

// An axis has `low`, `high`, and a function from its length in pixels to its [value, label] pairs.
// `draw` gets the functions from values to pixels, and returns shapes.
function chart({label, height, x, y}, draw) {
  const svg = shape("svg", {height, role: "img", "aria-label": label});
  charts.push(() => {
    const [left, right, top, bottom] = [60, svg.clientWidth - 22, 18, height - 22];
    const toX = (value) => left + ratio(value - x.low, x.high - x.low) * (right - left);
    const toY = (value) => bottom - ratio(value - y.low, y.high - y.low) * (bottom - top);
    svg.valueAt = (pixel) => x.low + ((pixel - left) / (right - left)) * (x.high - x.low);
    svg.replaceChildren();
    fill(svg, {}, [
      y.ticks(bottom - top).map(([value, text]) => [
        shape("path", {class: "grid", d: `M${left} ${toY(value)}H${right}`}),
        shape("text", {x: left - 8, y: toY(value) + 4, "text-anchor": "end"}, text),
      ]),
      x.ticks(right - left).map(([value, text]) =>
          shape("text", {x: toX(value), y: height - 5, "text-anchor": "middle"}, text)),
      draw(toX, toY),
    ]);
  });
  return svg;
}

// From 0 to a little above `most`. Ticks are round in `unit`.
function valueAxis(most, format, unit = 1) {
  const high = 1.06 * most;
  const ticks = (pixels) => roundTicks(0, high / unit, pixels / 24)
      .map((tick) => [tick * unit, format(tick * unit)]);
  return {low: 0, high, ticks};
}
