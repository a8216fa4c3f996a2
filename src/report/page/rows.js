// What a trace's pane shows, from top to bottom. A row is a label and its lanes.
"use strict";

const LANE_HEIGHT = 18, ROW_GAP = 4;

const SEGMENT_LABELS = { latency: "latency", unknown: "unexplained", gap: "host work" };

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
function criticalMark(trace, lanes) {
  const { kind: parts, length } = trace.segment;
  trace.critical = {};
  for (const kind of ["op", "call"]) {
    const marks = (trace.critical[kind] = new Uint8Array(trace[kind].length));
    const part = trace.words.segment_kind.indexOf(kind);
    const ids = trace.segment[kind];
    for (let i = 0; i < length; i++) if (parts[i] === part) marks[ids[i]] = 1;
  }
  for (const lane of lanes) {
    const marks = trace.critical[lane.kind];
    if (marks) lane.critical = runningTotals(lane.ids, marks);
  }
}

/** A list of rows for each process: its threads, then its streams. */
function processRows(trace) {
  const { thread, stream, device } = trace;
  const ranges = lanesDeal(trace, "annotation", trace.annotation.thread, thread.length);
  const calls = lanesDeal(trace, "call", trace.call.thread, thread.length);
  const ops = lanesDeal(trace, "op", trace.op.stream, stream.length);
  const rows = Array.from({ length: trace.process.length }, () => []);
  for (const id of idsWhere(thread)) {
    const lanes = [...ranges[id], ...calls[id]];
    if (lanes.length) rows[thread.process[id]].push({ label: threadLabel(trace, id), lanes });
  }
  const byNumber = (a, b) =>
    stream.device[a] - stream.device[b] || stream.number[a] - stream.number[b];
  for (const id of idsWhere(stream, (id) => ops[id].length).sort(byNumber)) {
    rows[device.process[stream.device[id]]].push({ label: streamLabel(trace, id), lanes: ops[id] });
  }
  return rows;
}

/** The rows of TRACE, each with its y and height. A row with no lanes is a heading. */
function rowsBuild(trace) {
  trace.turn = turnsFind(trace);
  const rows = [];
  if (trace.turn.length > 1) rows.push({ label: "steps", lanes: lanesDeal(trace, "turn")[0] });
  if (trace.segment.length) {
    rows.push({ label: "critical path", lanes: lanesDeal(trace, "segment")[0] });
  }
  processRows(trace).forEach((own, id) => {
    const headed = own.length && trace.process.length > 1;
    if (headed) rows.push({ label: processLabel(trace, id), lanes: [] });
    for (const row of own) rows.push(row);
  });

  let y = 0;
  for (const row of rows) {
    row.y = y;
    row.height = Math.max(row.lanes.length, 1) * LANE_HEIGHT + ROW_GAP;
    row.lanes.forEach((lane, depth) => (lane.y = y + ROW_GAP / 2 + depth * LANE_HEIGHT));
    y += row.height;
  }
  criticalMark(trace, rows.flatMap((row) => row.lanes));
  return rows;
}
