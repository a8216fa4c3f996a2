// Finds ops, calls and ranges by any part of their names, whatever its case.
"use strict";

const SEARCHED_KINDS = ["op", "call", "annotation"];

/** Sets the matches of each track of PANE, and returns their number. "" clears them. */
function searchMark(pane, text) {
  const { trace } = pane, tracks = [...pane.tracks, ...pane.foldedTracks];
  for (const track of tracks) track.matches = null;
  if (!text) return 0;

  const wanted = text.toLowerCase();
  const has = (name) => name?.toLowerCase().includes(wanted);
  const named = Uint8Array.from(trace.names, (name, i) => has(name) || has(trace.short_names[i]));
  let count = 0;
  for (const kind of SEARCHED_KINDS) {
    const names = trace[kind].name;
    const marks = new Uint8Array(names.length);
    for (let id = 0; id < names.length; id++) count += marks[id] = named[names[id]];
    for (const track of tracks) if (track.kind === kind) track.matches = runningTotals(track.ids, marks);
  }
  return count;
}

/** The place of the first match from PLACE on in DIRECTION (1 or -1); out of range if none. */
function matchFrom({ matches }, place, direction) {
  const wanted = direction > 0 ? matches[place] + 1 : matches[place + 1];
  return placeOf(matches, wanted) - 1;
}

/**
 * The match that follows the slice FROM in DIRECTION, or else the time FROM_NS on the axis; null
 * if none does. Matches are in order of time, and at one time from top to bottom.
 */
function searchNext(panes, from, fromNs, direction) {
  const ownTrack = from?.pane.trackOf(from);
  let best = null, bestNs = direction * Infinity;
  let below = !from;
  for (const pane of panes) {
    for (const track of pane.tracks) {
      if (track === ownTrack) below = true;
      if (!track.matches) continue;

      // Times are whole, so half a nanosecond puts the ties in a track before or after.
      const next = placeOf(track.starts, fromNs + pane.originNs + (below ? 0 : 0.5));
      const forwards = track === ownTrack ? track.find(from.id) + 1 : next;
      const backwards = track === ownTrack ? forwards - 2 : next - 1;
      const place = matchFrom(track, direction > 0 ? forwards : backwards, direction);
      const slice = pane.slice(track, place);
      const [timeNs] = slice ? pane.interval(slice) : [NaN];
      if (direction > 0 ? timeNs < bestNs : timeNs >= bestNs) [best, bestNs] = [slice, timeNs];
    }
  }
  return best;
}
