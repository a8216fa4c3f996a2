// Values as text, and text as elements. Nothing from a trace is ever parsed as HTML.
"use strict";

const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const SIZE_UNITS = [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];

function unitFor(value, units) {
  return units.find(([size]) => Math.abs(value) >= size * 0.9995) ?? units.at(-1);
}

function scaledText(value, units) {
  const [size, name] = unitFor(value, units);
  const scaled = Math.abs(value / size);
  const decimals = size === 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
  return `${(value / size).toFixed(decimals)} ${name}`;
}

const durationText = (ns) => scaledText(ns, TIME_UNITS);
const sizeText = (bytes) => scaledText(bytes, SIZE_UNITS);
const numberText = (number) => number.toLocaleString("en");
const countText = (count, one, many = one + "s") =>
  `${numberText(count)} ${count === 1 ? one : many}`;

/** A time with the digits that tell it from one RESOLUTION_NS away, in the unit of REACH_NS. */
function timeText(ns, resolutionNs = 1, reachNs = ns) {
  const [size, name] = unitFor(reachNs, TIME_UNITS);
  const decimals = Math.max(0, Math.ceil(Math.log10(size / resolutionNs) - 1e-9));
  return ns ? `${(ns / size).toFixed(decimals)} ${name}` : "0";
}

/** TEXT with escapes for the characters that would hide or reorder what is around them. */
function plainText(text) {
  const escape = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replace(/[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, escape);
}

const fullName = (trace, name) => plainText(trace.names[name]);
const shortName = (trace, name) => plainText(trace.short_names[name] ?? trace.names[name]);

function metaText(trace, key) {
  const id = trace.meta.key.indexOf(trace.names.indexOf(key));
  return id === NONE ? "" : fullName(trace, trace.meta.value[id]);
}

/** An element of the kind "tag.class.class". Strings become text; what is false is left out. */
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function linkElement(text, follow) {
  const link = element("button.link", text);
  link.addEventListener("click", follow);
  return link;
}
