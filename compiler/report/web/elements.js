// The parts that pages are made of. Strings only ever become text nodes, never markup.

const data = JSON.parse(document.getElementById("data").textContent);
const tooltip = document.getElementById("tooltip");

// A child is a node, a string or a list of children. One that is false or absent is left out.
function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node[key] = value;
    else node.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== false && child !== undefined && child !== null) node.append(child);
  }
  return node;
}

// `kind` is a tag with classes, as in "div.row.tight".
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  return fill(document.createElement(tag), classes.length ? {class: classes.join(" ")} : {},
              children);
}

const set = (node, attributes) => fill(node, attributes, []);
// A line may break after each dot of a path.
const code = (text) => element(
    "code", text.split(/(?<=[^.]\.)(?!\.)/).map((piece, i) => [i > 0 && element("wbr"), piece]));
const faint = (...children) => element("span.faint", children);
const button = (label, onclick) => set(element("button", label), {onclick});
const block = (title, ...children) => element("div", element("h3", title), children);
const valueName = ({name, module}) =>
    [code(name), module && !name.includes(module) ? faint(" in ", code(module)) : ""];
const paint = (color) => `var(--${color})`;

function section(id, title, introduction, ...children) {
  const heading = element("div", element("h2", title), element("p.faint", introduction));
  return set(element("section", heading, children), {id});
}

function tile(label, value, ...details) {
  return element("div.tile", faint(label), element("strong", value), faint(details));
}

function swatch({color, label}) {
  const dot = set(element("span.swatch"), {style: `background:${paint(color)}`});
  return element("span.key", dot, element("span", label));
}

const legend = (entries) => element("div.row", entries.map(swatch));

// `pieces` hold a `color` and a `value`, of which `whole` fills the bar.
function bar(pieces, whole) {
  return element("div.bar", pieces.map(({color, value}) => set(element("span"), {
    style: `width:${100 * ratio(value, whole)}%;background:${paint(color)}`,
  })));
}

// A column is [title, its cells' classes, a function from an item to its cell's children].
function tableRow(columns, item) {
  return element("tr", columns.map(([, classes, cell]) => element(`td.${classes}`, cell(item))));
}

// Shows `first` items, and the others on request.
function table(columns, items, first = Infinity) {
  const titles = columns.map(([title, classes]) => element(`th.${classes}`, title));
  const rows = (from, to) => items.slice(from, to).map((item) => tableRow(columns, item));
  const body = element("tbody", rows(0, first));
  const more = items.length > first && element("div.more", button(
      `Show ${formatAmount(items.length - first)} more`, () => {
        fill(body, {}, rows(first));
        more.remove();
      }));
  return element("div.scroll", element("table", element("thead", element("tr", titles)), body),
                 more);
}

// Without lines, hides it.
function showTooltip(event, lines) {
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", line)));
  const room = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  const below = event.clientY + 16;
  const fitsBelow = below + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(4, Math.min(event.clientX + 12, room))}px`;
  tooltip.style.top = `${fitsBelow ? below : event.clientY - 8 - tooltip.offsetHeight}px`;
}

// `linesAt` takes a point within the node.
function withTooltip(node, linesAt) {
  const show = (event) => {
    const box = node.getBoundingClientRect();
    showTooltip(event, linesAt(event.clientX - box.left, event.clientY - box.top));
  };
  node.addEventListener("pointermove", show);
  node.addEventListener("pointerdown", show);
  node.addEventListener("pointerleave", (event) => showTooltip(event));
  return node;
}

// Charts are drawn once they have a width, and again when that or the theme changes.
const charts = [];

function showPage(chips, sections) {
  const links = sections.slice(1).map(
      (part) => set(element("a", part.querySelector("h2").textContent), {href: `#${part.id}`}));
  const navigation = element("nav.row.wide-only", links);
  fill(document.body, {}, [
    element("header",
            element("div.row.spread", element("h1", data.title), navigation),
            element("div.row.tight", chips.map((chip) => element("span.chip", chip)))),
    element("main", sections),
    element("footer", "Written by apcc. Times are estimates from a simulation, not measurements."),
  ]);
  const draw = () => charts.forEach((chart) => chart());
  draw();
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}
