// The style sheet's colours, for the canvases.
"use strict";

const KERNEL_COLOURS = 8, RANGE_COLOURS = 5; // in timeline.css
const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

/** Colours by their names in the style sheet, without the dashes. Good for one theme. */
class Palette {
  #resolved = new Map();

  #resolve(name) {
    if (!this.#resolved.has(name)) {
      const probe = document.body.appendChild(element("i"));
      probe.style.color = `var(--${name})`;
      const css = getComputedStyle(probe).color;
      const [red, green, blue] = css.match(/\d+/g);
      probe.remove();
      this.#resolved.set(name, { css, pixel: red | (green << 8) | (blue << 16) });
    }
    return this.#resolved.get(name);
  }

  css(name) {
    return this.#resolve(name).css;
  }

  /** As a word of ImageData, with an alpha of 0. */
  pixel(name) {
    return this.#resolve(name).pixel;
  }
}

/** Depends on the text alone, so that a name has one colour in both traces. */
function nameHash(trace, name) {
  trace.hashes ??= [];
  if (trace.hashes[name] === undefined) {
    const text = trace.names[name];
    let hash = 0;
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
    trace.hashes[name] = hash >>> 8;
  }
  return trace.hashes[name];
}

function callBlocks(trace, id) {
  const role = trace.words.call_role[trace.call.role[id]];
  return role.endsWith("_sync") || (trace.call.flags[id] & (CALL_BLOCKS | CALL_DRAINS)) !== 0;
}

/** A function from the id of a slice of KIND to its pixel. */
function sliceColours(trace, kind, palette) {
  const table = trace[kind];
  const pixels = (names) => names.map((name) => palette.pixel(name));
  const byName = (prefix, length) => {
    const shades = pixels(Array.from({ length }, (_, i) => `${prefix}-${i}`));
    return (id) => shades[nameHash(trace, table.name[id]) % length];
  };
  switch (kind) {
    case "op": {
      const names = { copy: "copy", set: "copy", delay: "delay" };
      const fixed = trace.words.op_kind.map((word) => names[word] && palette.pixel(names[word]));
      const kernel = byName("kernel", KERNEL_COLOURS);
      return (id) => fixed[table.kind[id]] ?? kernel(id);
    }
    case "call": {
      const [call, blocked] = pixels(["call", "blocked"]);
      return (id) => (callBlocks(trace, id) ? blocked : call);
    }
    case "annotation":
      return byName("range", RANGE_COLOURS);
    case "segment": {
      const names = { op: "path-op", latency: "path-latency", call: "call", gap: "path-gap" };
      names.unprofiled = names.latency;
      const shades = pixels(trace.words.segment_kind.map((word) => names[word]));
      return (id) => shades[table.kind[id]];
    }
    default:
      return () => palette.pixel("step");
  }
}
