// The tree of modules, with their times and their parameters' layouts. A row is made only when it
// is shown.

const MODULE_TIMES = [
  ["forward", PASSES.forward],
  ["backward", PASSES.backward],
  ["update", PASSES.update],
  ["communication", ACTIVITIES.communication],
];
// Of a long list of layers, so many are shown at first.
const FEW_CHILDREN = 4;
const MANY_CHILDREN = 12;

const secondsOf = (module) => sum(MODULE_TIMES.map(([key]) => module[key] ?? 0));

function indented(depth, marker, ...children) {
  return set(element("div.branch", marker, element("div.row", children)),
             {style: `margin-left:min(${14 * depth}px,${1.6 * depth}vw)`});
}

function moduleColumns(marker, depth) {
  const whole = secondsOf(data.modules[0]);
  return [
    ["module", "name", (module) => indented(depth, marker, code(module.name || "(model)"),
                                            module.parameters?.map(parameterText))],
    ["parameters", "number.wide-only", (module) => module.count > 0 && formatCount(module.count)],
    ["time", "number", (module) => formatSeconds(secondsOf(module))],
    ["share", "number", (module) => formatShare(ratio(secondsOf(module), whole))],
    ["", "gauge.wide-only", (module) =>
        bar(MODULE_TIMES.map(([key, {color}]) => ({color, value: module[key] ?? 0})), whole)],
  ];
}

// The axes in a layout stand out.
function layoutText(layout) {
  const parts = layout.split(/(\{[^}]*\})/);
  return element("code", parts.map((part, i) => (i % 2 ? element("b.axis", part) : part)));
}

function parameterText({name, layout, frozen}) {
  return element("span.parameter.faint", code(name), " ", layoutText(layout), frozen && " frozen");
}

// The child to open at first: the costliest, or of a long list the first.
function favorite(children) {
  if (children.length > MANY_CHILDREN) return children[0];
  const weight = (index) => (data.modules[index].children ? secondsOf(data.modules[index]) : 0);
  return children.reduce((best, child) => (weight(child) > 1.02 * weight(best) ? child : best));
}

function childRows(children, depth, openTo) {
  const opened = favorite(children);
  const rowsOf = (child) => moduleRows(child, depth, child === opened ? openTo : 0);
  if (children.length <= MANY_CHILDREN) return children.flatMap(rowsOf);
  const rest = children.slice(FEW_CHILDREN);
  const seconds = formatSeconds(sum(rest.map((child) => secondsOf(data.modules[child]))));
  const show = button(`Show ${formatAmount(rest.length)} more (${seconds})`,
                      () => more.replaceWith(...rest.flatMap(rowsOf)));
  const cell = set(element("td", indented(depth, element("span"), show)), {colspan: 5});
  const more = element("tr", cell);
  more.depth = depth;
  return [...children.slice(0, FEW_CHILDREN).flatMap(rowsOf), more];
}

// The module's row. Above depth `openTo`, its children's too.
function moduleRows(index, depth, openTo) {
  const module = data.modules[index];
  const marker = element(module.children ? "button.toggle" : "span");
  const row = tableRow(moduleColumns(marker, depth), module);
  row.depth = depth;
  if (!module.children) return [row];

  let isOpen = depth < openTo;
  const mark = () => {
    marker.textContent = isOpen ? "▾" : "▸";
    set(marker, {"aria-expanded": isOpen, "aria-label": module.name || "model"});
  };
  marker.onclick = () => {
    isOpen = !isOpen;
    mark();
    if (isOpen) row.after(...childRows(module.children, depth + 1, 0));
    while (!isOpen && row.nextSibling?.depth > depth) row.nextSibling.remove();
  };
  mark();
  return isOpen ? [row, ...childRows(module.children, depth + 1, openTo)] : [row];
}

function modulesSection() {
  const tree = table(moduleColumns(), []);
  fill(tree.querySelector("tbody"), {}, moduleRows(0, 0, 8));
  const used = MODULE_TIMES.filter(([key]) => data.modules[0][key] > 0);
  const stages = data.schedule.stages > 1 ? ", summed over the stages" : "";
  return section(
      "modules", "Modules",
      [`Estimated time in a step${stages}. In a parameter's layout, `, layoutText("3072{tp}"),
       " is a dimension of 3072, split over the axis tp."],
      legend(used.map(([, look]) => look)), tree);
}
