// What the side panel says about a slice, or about a whole trace.
"use strict";

const MOST_LISTED = 40;
const NO_PEERS = { ops: [], last: NONE };

const CAUSE_TEXTS = {
  host: "The host launched it late.",
  stream: "Its stream was busy.",
  event: "It waited for an op on another stream.",
  queue: "Another stream's op was ahead of it in a hardware queue.",
  sms: "The SMs were full.",
  copy_engine: "The copy engine was busy.",
  process: "Another process had the GPU.",
  unknown: "The trace does not show why: it started long after all that it is known to wait for.",
};

const SEGMENT_TEXTS = {
  op: "This op ran.",
  latency: "The time for this op to start once it could, or for the host to see it end.",
  unknown: "This op waited to start, and the trace does not show why.",
  call: "The host was in this call.",
  gap: "The host worked, before this call.",
  unprofiled: "This rank's profiler had not started yet, so the trace does not show what it did.",
};

/** What leads to and from SLICE, as {from, to, how}: launches, edges and event records. */
function linksOf(slice) {
  const { pane, kind, id } = slice;
  const { op, call, edge, words } = pane.trace;
  const opAt = (id) => ({ pane, kind: "op", id });
  const callAt = (id) => ({ pane, kind: "call", id });
  const links = [];
  if (kind === "op") {
    const { src, dst } = edge;
    if (op.call[id] !== NONE) links.push({ from: callAt(op.call[id]), to: slice, how: "launch" });
    for (const i of idsWhere(edge, (i) => src[i] === id || dst[i] === id)) {
      const [from, to] = src[i] === id ? [slice, opAt(dst[i])] : [opAt(src[i]), slice];
      links.push({ from, to, how: words.edge_kind[edge.kind[i]] });
    }
  } else if (kind === "call") {
    const launchers = op.call, records = call.record;
    const how = (waiter) => (call.flags[waiter] & CALL_INFERRED ? "inferred" : "event");
    if (records[id] !== NONE) links.push({ from: callAt(records[id]), to: slice, how: how(id) });
    for (const i of idsWhere(call, (i) => records[i] === id)) {
      links.push({ from: slice, to: callAt(i), how: how(i) });
    }
    for (const i of idsWhere(op, (i) => launchers[i] === id)) {
      links.push({ from: slice, to: opAt(i), how: "launch" });
    }
  }
  return links;
}

/**
 * The `ops` of the collective that SLICE is part of, in order of start, and the one that came
 * `last`. That is NONE unless one started after all the others.
 */
function peersOf({ pane, kind, id }) {
  const { op } = pane.trace;
  if (kind !== "op" || op.collective[id] === NONE) return NO_PEERS;
  const { collective, start_ns } = op;
  const ops = idsWhere(op, (i) => collective[i] === collective[id]);
  return { ops, last: start_ns[ops.at(-1)] > start_ns[ops.at(-2)] ? ops.at(-1) : NONE };
}

/** A test of whether a range holds a call, as annotation_holds() in trace/trace.h. */
function rangeHolds({ annotation, call }) {
  const { thread, start_ns, duration_ns } = annotation;
  const { thread: callers, owner, start_ns: starts } = call;
  return (range, id) =>
    (callers[id] === thread[range] || owner[id] === thread[range]) &&
    starts[id] >= start_ns[range] &&
    starts[id] < start_ns[range] + duration_ns[range];
}

/** The stack that the samples show longest in the gap that is segment ID, or NONE. */
function gapStack({ segment, sample, call }, id) {
  const start = segment.start_ns[id], end = start + segment.duration_ns[id];
  const threads = [call.thread[segment.call[id]], call.owner[segment.call[id]]];
  const times = new Map([[NONE, 0]]);
  for (const i of idsWhere(sample, (i) => threads.includes(sample.thread[i]))) {
    const from = sample.start_ns[i], stack = sample.stack[i];
    const ns = Math.min(from + sample.duration_ns[i], end) - Math.max(from, start);
    if (ns > 0) times.set(stack, (times.get(stack) ?? 0) + ns);
  }
  return [...times].reduce((most, entry) => (entry[1] > most[1] ? entry : most))[0];
}

/** A list of the [name, value] FACTS that have a value. */
function factList(facts) {
  const pair = ([name, value]) => (value ? [element("dt", name), element("dd", value)] : []);
  return element("dl", facts.flatMap(pair));
}

/** A heading and a list, with the fact that FACT_OF gives for each item; nothing for no ITEMS. */
function factSection(title, items, factOf) {
  const facts = items.slice(0, MOST_LISTED).map(factOf);
  const unlisted = items.length - facts.length;
  if (unlisted) facts.push(["", `and ${numberText(unlisted)} more`]);
  return items.length ? [element("h3", title), factList(facts)] : [];
}

class Details {
  /** GO is called with each slice that the user follows a link to. */
  constructor(pane, go) {
    this.pane = pane;
    this.trace = pane.trace;
    this.go = go;
  }

  /** The elements that describe SLICE, whose links are LINKS. */
  ofSlice(slice, links) {
    const { trace } = this;
    const { kind, id } = slice;
    const label = sliceLabel(trace, kind, id);
    const name = trace[kind].name ? fullName(trace, trace[kind].name[id]) : label;
    const { facts = [], more = [] } = this[kind](id);
    const linkFact = (end) => (link) => [link.how, this.#link(link[end].kind, link[end].id)];
    return [
      element("h2", label),
      factList([
        ["Start", timeText(this.pane.interval(slice)[0])],
        ["Duration", durationText(trace[kind].duration_ns[id])],
        ...facts,
      ]),
      ...more,
      ...factSection("Comes after", links.filter((link) => link.to === slice), linkFact("from")),
      ...factSection("Leads to", links.filter((link) => link.from === slice), linkFact("to")),
      ...(name === label ? [] : [element("h3", "Full name"), element("code", name)]),
    ];
  }

  ofTrace() {
    const { trace } = this;
    const { meta, anomaly, device } = trace;
    const text = (name) => fullName(trace, name);
    const warnings = trace.warnings.map((warning) => element("li", plainText(warning)));
    return [
      element("h2", plainText(trace.title)),
      element("ul.warnings", warnings),
      ...factSection("Dropped, repaired or guessed", idsWhere(anomaly), (id) => [
        text(anomaly.kind[id]),
        `${numberText(anomaly.count[id])}: ${text(anomaly.detail[id])}`,
      ]),
      ...factSection("Devices", idsWhere(device), (id) => [
        `GPU ${device.ordinal[id]}, pid ${trace.process.pid[device.process[id]]}`,
        text(device.name[id]) || "unknown",
      ]),
      ...factSection("About", idsWhere(meta), (id) => [text(meta.key[id]), text(meta.value[id])]),
    ];
  }

  // One method for each kind of slice gives its own facts, and more elements to follow them.

  op(id) {
    const { trace } = this;
    const { op, words } = trace;
    const notes = [
      op.flags[id] & OP_OUT_OF_ORDER && "Its times disagree with its stream's order.",
      op.flags[id] & OP_MIGRATION && "It is a unified-memory transfer.",
      op.flags[id] & OP_STAND_IN && "A stand-in ran in its place.",
      op.flags[id] & OP_BUFFERED && "Its data is buffered, so it does not wait for its peers.",
      op.call[id] === NONE && "The trace does not hold its launch.",
    ];
    return {
      facts: [
        ["Op", `${words.op_kind[op.kind[id]]}, id ${id}`],
        ["On", streamLabel(trace, op.stream[id])],
        ...this.#shapeFacts(op.shape[id]),
        ["Step", op.step[id] !== NONE && `${trace.step.number[op.step[id]]}`],
        ["Note", notes.filter(Boolean).join(" ")],
      ],
      more: [
        ...this.#collective(id),
        ...this.#reason(id),
        ...this.#stack("Captured at", op.stack[id]),
        ...this.#stack("Launched at", op.call[id] === NONE ? NONE : trace.call.stack[op.call[id]]),
        ...this.#ranges(op.call[id]),
      ],
    };
  }

  call(id) {
    const { trace } = this;
    const { call } = trace;
    return {
      facts: [
        ["Call", `${trace.words.call_role[call.role[id]]}, id ${id}`],
        ["By", threadLabel(trace, call.thread[id])],
        ["For", call.owner[id] !== NONE && threadLabel(trace, call.owner[id])],
        ["On", call.stream[id] !== NONE && streamLabel(trace, call.stream[id])],
        ["Note", callBlocks(trace, id) && "The host waits for the GPU here."],
      ],
      more: [...this.#stack("Called at", call.stack[id]), ...this.#ranges(id)],
    };
  }

  annotation(id) {
    const { trace } = this;
    const holds = rangeHolds(trace);
    const { call, duration_ns } = trace.op;
    const ops = idsWhere(trace.op, (i) => call[i] !== NONE && holds(id, call[i]));
    const totalNs = ops.reduce((sum, i) => sum + duration_ns[i], 0);
    return {
      facts: [
        ["Range", `id ${id}`],
        ["By", threadLabel(trace, trace.annotation.thread[id])],
        ["GPU work", `${countText(ops.length, "op")}, ${durationText(totalNs)}`],
      ],
      more: this.#timedSection("Launched", "op", ops),
    };
  }

  segment(id) {
    const { segment } = this.trace;
    const facts = ["op", "call"].map((kind) => [
      kind === "op" ? "Op" : "Call",
      segment[kind][id] !== NONE && this.#link(kind, segment[kind][id]),
    ]);
    const part = segmentPart(this.trace, id);
    return {
      facts: [["Critical", SEGMENT_TEXTS[part]], ...facts],
      more: part === "gap" ? this.#stack("Mostly at", gapStack(this.trace, id)) : [],
    };
  }

  turn() {
    return { facts: [["Covers", "The step's ops, from the first to the last, over all workers."]] };
  }

  #link(kind, id) {
    const { pane, trace } = this;
    const link = linkElement(sliceLabel(trace, kind, id), () => this.go({ pane, kind, id }));
    const where = kind === "op" && ` ${streamLabel(trace, trace.op.stream[id])}`;
    return [link, where && element("span.faint", where)];
  }

  #shapeFacts(id) {
    const { shape, words } = this.trace;
    const sizes = (name) => {
      const counts = ["x", "y", "z"].map((axis) => shape[`${name}_${axis}`][id]);
      return counts[0] && counts.join(" × ");
    };
    const pageable = shape.flags[id] & SHAPE_PAGEABLE ? ", pageable" : "";
    const direction = words.direction[shape.direction[id]];
    return [
      ["Grid", sizes("grid")],
      ["Block", sizes("block")],
      ["Cluster", sizes("cluster")],
      ["Registers", shape.registers[id] && `${shape.registers[id]}`],
      ["Shared", shape.shared_bytes[id] && sizeText(shape.shared_bytes[id])],
      ["Size", shape.bytes[id] && sizeText(shape.bytes[id])],
      ["Direction", direction && direction + pageable],
    ];
  }

  /** Waiting is told from transfer only where model/graph/collectives.h can tell them apart. */
  #collective(id) {
    const { pane, trace } = this;
    const { op, collective, collective_match: match, words } = trace;
    const { ops, last } = peersOf({ pane, kind: "op", id });
    if (!ops.length) return [];
    const of = op.collective[id], ranks = collective.ranks[of], complete = match.complete[of];
    const missing = ops.length < (ranks || 2);
    const waitNs = op.flags[id] & OP_BUFFERED ? 0 : op.start_ns[ops.at(-1)] - op.start_ns[id];
    const peerLink = (id) =>
      linkElement(rankLabel(trace, opProcess(trace, id)), () => this.go({ pane, kind: "op", id }));
    const doubt = missing ? "The trace lacks some of its ranks" : "Its ops did not all overlap";
    const notes = [
      !complete && `${doubt}, so waiting cannot be told from transfer.`,
      ops.length > 1 && match.guessed[of] && "The trace names no group, so the peers are a guess.",
    ];
    return [
      element("h3", "Collective"),
      factList([
        ["Kind", words.collective_kind[collective.kind[of]]],
        ["Size", collective.bytes[of] > 0 && sizeText(collective.bytes[of])],
        ["Ranks", ranks > ops.length ? `${ops.length} of ${ranks}` : `${ops.length}`],
        ["Came last", last !== NONE && [peerLink(last), missing && " of those in the trace"]],
        ["Waiting", complete && durationText(waitNs)],
        ["Transfer", complete && durationText(op.duration_ns[id] - waitNs)],
        ["Note", notes.filter(Boolean).join(" ")],
      ]),
      ...factSection("Peers, the latest first", ops.length > 1 ? ops.toReversed() : [], (peer) => [
        `+${durationText(op.start_ns[peer] - op.start_ns[ops[0]])}`,
        [peerLink(peer), peer === id && element("span.faint", " selected")],
      ]),
    ];
  }

  #reason(id) {
    const { reason, critical, words } = this.trace;
    if (!reason.length) return [];
    return [
      element("h3", "Why it waited"),
      element("p", CAUSE_TEXTS[words.cause[reason.cause[id]]]),
      factList([
        ["Waited for", reason.blocker[id] !== NONE && this.#link("op", reason.blocker[id])],
        ["Stream idle", durationText(reason.wait_ns[id])],
        ["Slack", [
          durationText(reason.slack_ns[id]),
          critical.op[id] && element("span.critical", " on the critical path"),
        ]],
      ]),
    ];
  }

  /** The frames from the inside out, with the user's own in bold. Python's own are left out. */
  #stack(title, innermost) {
    const { trace } = this;
    const { caller, file, line, kind, function: name } = trace.stack_frame;
    const frames = [];
    for (let id = innermost; id !== NONE; id = caller[id]) {
      if (kind[id] !== FRAME_SYSTEM) frames.push(id);
    }
    const last = frames.findIndex((id) => kind[id] === FRAME_USER);
    // Deep in a library, the user's line must not fall off the end of the list.
    if (last >= MOST_LISTED / 2) frames.splice(MOST_LISTED / 4, last - MOST_LISTED / 4, NONE);
    return factSection(title, frames, (id) => {
      if (id === NONE) return ["", "…"];
      const place = fullName(trace, file[id]).split("/").pop() + (line[id] ? `:${line[id]}` : "");
      const text = [fullName(trace, name[id]), place].filter(Boolean).join(" at ");
      return ["", element(kind[id] === FRAME_USER ? "strong" : "span.faint", text)];
    });
  }

  #ranges(call) {
    const { annotation } = this.trace;
    const holds = rangeHolds(this.trace);
    const ranges = call === NONE ? [] : idsWhere(annotation, (range) => holds(range, call));
    return this.#timedSection("Within", "annotation", ranges);
  }

  #timedSection(title, kind, ids) {
    const { duration_ns } = this.trace[kind];
    return factSection(title, ids, (id) => [durationText(duration_ns[id]), this.#link(kind, id)]);
  }
}
