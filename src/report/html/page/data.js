// Unpacks the traces that timeline/timeline.c put in the page.
"use strict";

const NONE = -1;

// Flags, as in trace/trace.h.
const OP_OUT_OF_ORDER = 1, OP_MIGRATION = 2, OP_STAND_IN = 4, OP_BUFFERED = 16;
const SHAPE_PAGEABLE = 1;
const CALL_BLOCKS = 1, CALL_DRAINS = 2, CALL_INFERRED = 4;
const FRAME_USER = 0, FRAME_SYSTEM = 3;

function base64Decode(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

async function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Reads the numbers that timeline/pack.c wrote. They outgrow JavaScript's 32-bit shifts. */
function columnDecode(bytes, { offset, differences }, length) {
  const values = new Float64Array(length);
  for (let row = 0, last = 0; row < length; row++) {
    let byte = bytes[offset++];
    const negative = byte & 1;
    let size = (byte & 0x7f) >> 1;
    for (let unit = 64; byte & 0x80; unit *= 128) {
      byte = bytes[offset++];
      size += (byte & 0x7f) * unit;
    }
    values[row] = last + (negative ? -size - 1 : size);
    if (differences) last = values[row];
  }
  return values;
}

/** A table has a length and an array for each column, which is decoded when first used. */
function tableOpen(bytes, { length, columns }) {
  const table = { length };
  for (const [name, column] of Object.entries(columns)) {
    let values;
    Object.defineProperty(table, name, {
      get: () => (values ??= columnDecode(bytes, column, length)),
    });
  }
  return table;
}

/** The ids of the rows of TABLE that pass TEST. */
function idsWhere(table, test = () => true) {
  const ids = [];
  for (let id = 0; id < table.length; id++) if (test(id)) ids.push(id);
  return ids;
}

/** The stored tables by name (trace.op.start_ns[id]), with the texts that they refer to. */
async function traceLoad(element) {
  const { tables, ...trace } = JSON.parse(element.textContent);
  const bytes = await inflate(base64Decode(element.nextElementSibling.textContent));
  for (const [name, table] of Object.entries(tables)) trace[name] = tableOpen(bytes, table);
  return trace;
}
