// Lanes of slices along one time axis, which can be zoomed. It is a canvas, since a long pipeline
// has tens of thousands of slices.
//
// A lane has a `label`, a `height`, the `gap` above it, and `slices` in the order of time. A slice
// has a `start`, a `finish` and a `color`, and may have a `text`. `describe(slice)` gives a
// tooltip's lines. What follows `known`, if a lane has that, was left out.

const LANE_LABELS = 66;
const AXIS_HEIGHT = 20;
const MOST_ZOOM = 2 ** 20;

// Adds to each pixel the share of it that lies between `left` and `right`.
function cover(shares, left, right) {
  for (let x = Math.floor(left); x < right; ++x) {
    shares[x] += Math.min(right, x + 1) - Math.max(left, x);
  }
}

// Slices too thin to see share their pixel's height, by their time in it.
function drawShares(pen, lane, sharesByColor, width, colorOf) {
  for (let x = LANE_LABELS; x < width; ++x) {
    let top = lane.top + lane.height;
    for (const [color, shares] of sharesByColor) {
      if (shares[x] === 0) continue;
      pen.fillStyle = colorOf(color);
      pen.fillRect(x, (top -= shares[x] * lane.height), 1, shares[x] * lane.height);
    }
  }
}

function drawSlices(pen, lane, toX, width, colorOf) {
  const sharesByColor = new Map();
  pen.textAlign = "center";
  for (const {start, finish, color, text} of lane.slices) {
    const [left, right] = [Math.max(toX(start), LANE_LABELS), Math.min(toX(finish), width)];
    const length = right - left;
    if (length <= 0) continue;
    if (length < 1.5) {
      if (!sharesByColor.has(color)) sharesByColor.set(color, new Float32Array(width));
      cover(sharesByColor.get(color), left, right);
      continue;
    }
    pen.fillStyle = colorOf(color);
    pen.fillRect(left, lane.top, length > 6 ? length - 1 : length, lane.height);
    if (text && lane.height >= 12 && length > 7 * text.length + 3) {
      pen.fillStyle = colorOf("on-color");
      pen.fillText(text, left + length / 2, lane.top + lane.height / 2 + 4);
    }
  }
  drawShares(pen, lane, sharesByColor, width, colorOf);
}

function drawLanes(canvas, lanes, view) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colors = new Map();
  const colorOf = (name) =>
      colors.get(name) ?? colors.set(name, style.getPropertyValue(`--${name}`)).get(name);
  const length = width - LANE_LABELS;
  const toX = (time) => LANE_LABELS + ratio(time - view.start, view.span) * length;
  pen.font = `11px ${style.fontFamily}`;

  let labelled = -Infinity;
  for (const lane of lanes) {
    const baseline = lane.top + lane.height / 2 + 4;
    const end = Math.max(LANE_LABELS, Math.min(width, toX(lane.known ?? Infinity)));
    pen.fillStyle = colorOf("well");
    pen.fillRect(LANE_LABELS, lane.top, end - LANE_LABELS, lane.height);
    drawSlices(pen, lane, toX, width, colorOf);
    pen.fillStyle = colorOf("faint");
    pen.textAlign = "left";
    if (width - end > 70) pen.fillText("not shown", end + 8, baseline);
    if (baseline - labelled < 15) continue;
    pen.fillText(lane.label, 0, baseline, LANE_LABELS - 6);
    labelled = baseline;
  }
  for (const [time, text] of timeTicks(view.start, view.start + view.span, length)) {
    const half = pen.measureText(text).width / 2;
    pen.fillRect(Math.min(toX(time), width - 1), height - AXIS_HEIGHT + 2, 1, 4);
    pen.fillText(text, Math.min(toX(time) - half, width - 2 * half), height - 2);
  }
  if (view.chosen) {
    const [from, to] = view.chosen.map(toX);
    pen.globalAlpha = 0.3;
    pen.fillRect(from, 0, to - from, height - AXIS_HEIGHT);
  }
}

// Dragging over the canvas chooses a stretch to show.
function zoomOnDrag(canvas, view, timeAt, show) {
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    view.chosen = [timeAt(event.offsetX), timeAt(event.offsetX)];
  };
  canvas.onpointermove = (event) => {
    if (!view.chosen) return;
    view.chosen[1] = timeAt(event.offsetX);
    show(view.start, view.span);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!view.chosen) return;
    const [from, to] = view.chosen.sort((a, b) => a - b);
    view.chosen = undefined;
    if (event.type === "pointerup" && to - from > view.span / 100) show(from, to - from);
    else show(view.start, view.span);
  };
}

// Returns the chart and its buttons.
function laneChart(label, lanes, seconds) {
  let height = 4;
  for (const lane of lanes) {
    lane.top = height + lane.gap;
    height = lane.top + lane.height;
  }
  const canvas = set(element("canvas"), {
    style: `height:${height + AXIS_HEIGHT}px`, role: "img", "aria-label": label,
  });
  const view = {start: 0, span: seconds};
  const zoom = (factor) => show(view.start + (view.span * (1 - factor)) / 2, view.span * factor);
  const buttons = [
    button("Zoom in", () => zoom(1 / 3)),
    button("Zoom out", () => zoom(3)),
    button("Whole step", () => show(0, seconds)),
  ];
  const slider = set(element("input"), {
    type: "range", max: 1, step: "any", "aria-label": "Place in the step",
    oninput: () => show(slider.value * (seconds - view.span), view.span),
  });
  function show(start, span) {
    view.span = Math.min(seconds, Math.max(span, seconds / MOST_ZOOM));
    view.start = Math.max(0, Math.min(start, seconds - view.span));
    slider.hidden = buttons[1].disabled = buttons[2].disabled = view.span === seconds;
    slider.value = ratio(view.start, seconds - view.span);
    drawLanes(canvas, lanes, view);
  }
  const timeAt = (x) => view.start + view.span *
      Math.min(1, Math.max(0, x - LANE_LABELS) / (canvas.clientWidth - LANE_LABELS));
  zoomOnDrag(canvas, view, timeAt, show);
  withTooltip(canvas, (x, y) => {
    const lane = lanes.find(({top, height}) => y >= top - 1 && y <= top + height + 1);
    const slice = x >= LANE_LABELS && lane?.slices.find(({finish}) => finish >= timeAt(x));
    return slice && slice.start <= timeAt(x + 1) && lane.describe(slice);
  });
  charts.push(() => show(view.start, view.span));
  return [element("div", canvas, slider), element("div.row.tight", buttons)];
}
