// A track is one line of slices: rows of one table, in order of time, that do not overlap.
"use strict";

// Slices that would need a deeper track share the last one.
const MOST_TRACKS = 24;

/** The first place from LOW on in the sorted VALUES that holds at least LEAST. Quick if near. */
function placeOf(values, least, low = 0) {
  let high = low;
  for (let stride = 1; high < values.length && values[high] < least; stride *= 2) {
    low = high + 1;
    high += stride;
  }
  high = Math.min(high, values.length);
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] < least) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Totals of WEIGHTS, which is indexed by id, before each place in IDS and after the last. */
function runningTotals(ids, weights) {
  const totals = new Float64Array(ids.length + 1);
  for (let i = 0; i < ids.length; i++) totals[i + 1] = totals[i] + weights[ids[i]];
  return totals;
}

class Track {
  y = 0; // of its top, within its pane
  height = 0; // of its slices
  critical = null; // running totals of the slices on the critical path
  matches = null; // and of those that the search found

  /** The rows IDS of the table that a trace calls KIND. */
  constructor(kind, table, ids) {
    const { start_ns, duration_ns } = table;
    const starts = new Float64Array(ids.length);
    const ends = new Float64Array(ids.length);
    for (let i = 0, reach = -Infinity; i < ids.length; i++) {
      starts[i] = start_ns[ids[i]];
      ends[i] = reach = Math.max(reach, starts[i] + duration_ns[ids[i]]);
    }
    this.kind = kind;
    this.ids = Uint32Array.from(ids);
    this.starts = starts;
    this.ends = ends;
    this.busy = runningTotals(ids, duration_ns);
  }

  /** The place of the row ID, or NONE. */
  find(id) {
    const place = placeOf(this.ids, id);
    return this.ids[place] === id ? place : NONE;
  }

  /** The place of the slice nearest to TIME_NS, or NONE if that is beyond TOLERANCE_NS. */
  nearest(timeNs, toleranceNs = Infinity) {
    const next = placeOf(this.ends, timeNs);
    const ahead = next < this.ids.length ? this.starts[next] - timeNs : Infinity;
    const behind = next ? timeNs - this.ends[next - 1] : Infinity;
    if (Math.min(ahead, behind) > toleranceNs) return NONE;
    return ahead <= behind ? next : next - 1;
  }
}

/**
 * Spreads a table that is sorted by start over tracks, and returns a list of them for each of COUNT
 * groups. GROUPS gives each row's. A slice takes the first free track, so nested ones stack.
 */
function tracksAssign(trace, kind, groups = null, count = 1) {
  const table = trace[kind];
  const { start_ns, duration_ns } = table;
  const assigned = Array.from({ length: count }, () => []);
  for (let id = 0; id < table.length; id++) {
    const tracks = assigned[groups ? groups[id] : 0];
    let depth = 0;
    while (depth < tracks.length && depth < MOST_TRACKS - 1 && tracks[depth].endNs > start_ns[id]) {
      depth++;
    }
    const track = (tracks[depth] ??= { endNs: 0, ids: [] });
    track.endNs = start_ns[id] + duration_ns[id];
    track.ids.push(id);
  }
  return assigned.map((tracks) => tracks.map(({ ids }) => new Track(kind, table, ids)));
}
