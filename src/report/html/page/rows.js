// What a trace's pane shows, from top to bottom. A row is a label and its tracks.
// Where there are several processes, each has a heading, and can be folded into one thin row.
"use strict";

const TRACK_HEIGHT = 18, ROW_GAP = 4;
const SLICE_HEIGHT = TRACK_HEIGHT - 2;
const LEAST_FOLDED_HEIGHT = 8; // at which a label can still be read

const SEGMENT_LABELS = {
  latency: "latency",
  unknown: "unexplained",
  gap: "host work",
  unprofiled: "not profiled",
};

/** The kind of a piece of the critical path, or "unknown" for a wait that nothing explains. */
function segmentPart({ segment, reason, words }, id) {
  const part = words.segment_kind[segment.kind[id]];
  const starts = part === "latency" && segment.call[id] === NONE;
  return starts && words.cause[reason.cause[segment.op[id]]] === "unknown" ? "unknown" : part;
}

/** A table of the time that the GPUs spent on each step number, over all workers. */
function turnsFind(trace) {
  const { start_ns, duration_ns, step, length } = trace.op;
  const numbers = trace.step.number;
  const byNumber = new Map();
  for (let id = 0; id < length; id++) {
    if (step[id] === NONE) continue;
    const number = numbers[step[id]];
    let turn = byNumber.get(number);
    if (!turn) byNumber.set(number, (turn = { number, startNs: start_ns[id], endNs: -Infinity }));
    turn.endNs = Math.max(turn.endNs, start_ns[id] + duration_ns[id]);
  }
  const turns = [...byNumber.values()];
  return {
    length: turns.length,
    number: Float64Array.from(turns, (turn) => turn.number),
    start_ns: Float64Array.from(turns, (turn) => turn.startNs),
    duration_ns: Float64Array.from(turns, (turn) => turn.endNs - turn.startNs),
  };
}

function sliceLabel(trace, kind, id) {
  if (kind === "turn") return `step ${trace.turn.number[id]}`;
  if (kind !== "segment") return shortName(trace, trace[kind].name[id]);
  const part = segmentPart(trace, id);
  return SEGMENT_LABELS[part] ?? sliceLabel(trace, part, trace.segment[part][id]);
}

const opProcess = ({ op, stream, device }, id) => device.process[stream.device[op.stream[id]]];

function rankLabel({ process: { pid, rank } }, id) {
  return rank[id] >= 0 ? `rank ${rank[id]}` : `pid ${pid[id]}`;
}

function processLabel(trace, id) {
  const { pid, rank, program } = trace.process;
  const name = rank[id] >= 0 ? `rank ${rank[id]}, pid ${pid[id]}` : `pid ${pid[id]}`;
  return `${name} ${fullName(trace, program[id])}`;
}

function threadLabel(trace, id) {
  const name = fullName(trace, trace.thread.name[id]) || "thread";
  const tid = trace.thread.tid[id];
  return name.split(" ").includes(`${tid}`) ? name : `${name} ${tid}`;
}

function streamLabel(trace, id) {
  const { device, number } = trace.stream;
  return `GPU ${trace.device.ordinal[device[id]]} stream ${number[id]}`;
}

/** Marks the ops and calls that the critical path runs through. */
function criticalMark(trace, tracks) {
  const { kind: parts, length } = trace.segment;
  trace.critical = {};
  for (const kind of ["op", "call"]) {
    const marks = (trace.critical[kind] = new Uint8Array(trace[kind].length));
    const part = trace.words.segment_kind.indexOf(kind);
    const ids = trace.segment[kind];
    for (let i = 0; i < length; i++) if (parts[i] === part) marks[ids[i]] = 1;
  }
  for (const track of tracks) {
    const marks = trace.critical[track.kind];
    if (marks) track.critical = runningTotals(track.ids, marks);
  }
}

/** A list of rows for each process: its threads, then its streams. */
function processRows(trace) {
  const { thread, stream, device } = trace;
  const ranges = tracksAssign(trace, "annotation", trace.annotation.thread, thread.length);
  const calls = tracksAssign(trace, "call", trace.call.thread, thread.length);
  const ops = tracksAssign(trace, "op", trace.op.stream, stream.length);
  const rows = Array.from({ length: trace.process.length }, () => []);
  for (const id of idsWhere(thread)) {
    const tracks = [...ranges[id], ...calls[id]];
    if (tracks.length) rows[thread.process[id]].push({ label: threadLabel(trace, id), tracks });
  }
  const byNumber = (a, b) =>
    stream.device[a] - stream.device[b] || stream.number[a] - stream.number[b];
  for (const id of idsWhere(stream, (id) => ops[id].length).sort(byNumber)) {
    rows[device.process[stream.device[id]]].push({ label: streamLabel(trace, id), tracks: ops[id] });
  }
  return rows;
}

/** For each process, one row with all its ops: its collectives below, and the others above. */
function foldedRows(trace) {
  const { op, process } = trace;
  const halves = op.collective.map((of, id) => 2 * opProcess(trace, id) + (of !== NONE));
  const tracks = tracksAssign(trace, "op", halves, 2 * process.length);
  return idsWhere(process).map((id) => {
    const [above, below] = [tracks[2 * id], tracks[2 * id + 1]];
    return { label: `▸ ${rankLabel(trace, id)}`, tracks: [...above, ...below], below };
  });
}

/**
 * The rows of TRACE in groups, of which the first covers the whole trace. A group that can be
 * folded has a `foldedRow`. A row with no tracks is a heading.
 */
function groupsBuild(trace) {
  trace.turn = turnsFind(trace);
  const top = [];
  if (trace.turn.length > 1) top.push({ label: "steps", tracks: tracksAssign(trace, "turn")[0] });
  if (trace.segment.length) {
    top.push({ label: "critical path", tracks: tracksAssign(trace, "segment")[0] });
  }
  const own = processRows(trace);
  if (own.length < 2) return [{ rows: [...top, ...own.flat()] }];

  const { rank } = trace.process;
  const folded = foldedRows(trace);
  const ids = idsWhere(trace.process, (id) => own[id].length);
  ids.sort((a, b) => (rank[a] < 0) - (rank[b] < 0) || rank[a] - rank[b]);
  const groups = ids.map((id) => ({
    rows: [{ label: `▾ ${processLabel(trace, id)}`, tracks: [] }, ...own[id]],
    foldedRow: folded[id],
    folded: ids.length > 2,
  }));
  return [{ rows: top }, ...groups];
}

const rowHeight = (row) => Math.max(row.tracks.length, 1) * TRACK_HEIGHT + ROW_GAP;

function rowPlace(row, y) {
  Object.assign(row, { y, height: rowHeight(row) });
  row.tracks.forEach((track, depth) =>
    Object.assign(track, { y: y + ROW_GAP / 2 + depth * TRACK_HEIGHT, height: SLICE_HEIGHT }),
  );
}

/** The tracks of each half lie on top of each other. */
function foldedRowPlace(row, y, height) {
  const half = Math.floor((height - 1) / 2);
  Object.assign(row, { y, height });
  for (const track of row.tracks) {
    Object.assign(track, { y: row.below.includes(track) ? y + half : y, height: half });
  }
}

/** The rows that GROUPS show, each with its y and height. Folded, all should fit in ROOM pixels. */
function rowsPlace(groups, room) {
  const [top, ...processes] = groups;
  const left = top.rows.reduce((left, row) => left - rowHeight(row), room);
  const share = Math.floor(left / processes.length);
  const foldedHeight = Math.min(Math.max(share, LEAST_FOLDED_HEIGHT), TRACK_HEIGHT + ROW_GAP);
  const rows = groups.flatMap((group) => (group.folded ? [group.foldedRow] : group.rows));
  let y = 0;
  for (const row of rows) {
    if (row.below) foldedRowPlace(row, y, foldedHeight);
    else rowPlace(row, y);
    y += row.height;
  }
  return rows;
}
