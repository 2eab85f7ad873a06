// Numbers with their units.

// Three digits, or as many as a whole number has.
function formatAmount(value) {
  const digits = value >= 1000 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 3};
  return value.toLocaleString("en-US", digits);
}

// `units` holds [size, name], from the largest down.
function withUnit(value, units, zero) {
  if (value === 0) return zero;
  const [size, name] = units.find(([size]) => value >= 0.9995 * size) ?? units.at(-1);
  return formatAmount(value / size) + name;
}

const SECONDS = [[1, "\u00a0s"], [1e-3, "\u00a0ms"], [1e-6, "\u00a0µs"], [1e-9, "\u00a0ns"]];
const BYTES = ["PiB", "TiB", "GiB", "MiB", "KiB", "B"].map(
    (name, i) => [1024 ** (5 - i), "\u00a0" + name]);
const COUNTS = [[1e12, "T"], [1e9, "B"], [1e6, "M"], [1e3, "k"], [1, ""]];

const formatSeconds = (seconds) => withUnit(seconds, SECONDS, "0");
const formatBytes = (bytes) => withUnit(bytes, BYTES, "0");
const formatCount = (count) => withUnit(count, COUNTS, "0");
const formatShare = (share) =>
    (share > 0 && share < 5e-4 ? "<0.1" : (100 * share).toFixed(1)) + "%";
const counted = (count, noun) => `${formatAmount(count)} ${noun}${count === 1 ? "" : "s"}`;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);
