// One trace on the page. A slice is {pane, kind, id}: a row of the trace's table of that kind.
"use strict";

const UNDERLINE_HEIGHT = 3;
const LEAST_LABEL_PIXELS = 30;
const PICK_PIXELS = 3; // how near to a slice the pointer must be
const MOST_ARROWS = 300; // more would hide the ops
const CROWD_COLOURS = { op: "crowd", call: "crowd-host", annotation: "crowd-host" };

class Pane {
  originNs = 0; // the trace's time at the axis's zero
  rows = []; // those that are shown
  #room = 0; // the height that the pane may take
  #strips = new Strips();
  #letterWidths = new Map();

  constructor(trace, axis) {
    this.trace = trace;
    this.axis = axis;
    this.groups = groupsBuild(trace);
    this.tracks = this.groups.flatMap(({ rows }) => rows.flatMap((row) => row.tracks));
    this.foldedTracks = new Set(this.groups.flatMap(({ foldedRow }) => foldedRow?.tracks ?? []));
    criticalMark(trace, this.tracks);
    this.section = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    this.scroller = this.section.querySelector(".scroller");
    this.canvas = this.section.querySelector("canvas");
  }

  /** Places the rows, after a fold or for a new height ROOM of the pane with its heading. */
  layOut(room = this.#room) {
    this.#room = room;
    this.rows = rowsPlace(this.groups, room - this.section.querySelector("h2").offsetHeight);
    this.shownTracks = this.rows.flatMap((row) => row.tracks);
    this.scroller.firstChild.style.height = `${this.rows.reduce((y, row) => y + row.height, 0)}px`;
  }

  fold(groups, folded) {
    for (const group of groups) if (group.foldedRow) group.folded = folded;
    this.layOut();
  }

  /** The group that a click at a point of the canvas folds or unfolds, if any. */
  groupAt(x, y) {
    const top = y + this.scroller.scrollTop;
    const row = x < GUTTER && this.rows.find((row) => top >= row.y && top < row.y + row.height);
    const heads = ({ rows, foldedRow }) => foldedRow && (row === foldedRow || row === rows[0]);
    return this.groups.find(heads);
  }

  /** The times on the axis at which a slice starts and ends. */
  interval({ kind, id }) {
    const startNs = this.trace[kind].start_ns[id] - this.originNs;
    return [startNs, startNs + this.trace[kind].duration_ns[id]];
  }

  /** The times on the axis that the tracks of the given KIND, or of all kinds, cover. */
  extent(kind) {
    const tracks = this.tracks.filter((track) => !kind || track.kind === kind);
    return [
      tracks.reduce((least, track) => Math.min(least, track.starts[0]), Infinity) - this.originNs,
      tracks.reduce((most, track) => Math.max(most, track.ends.at(-1)), -Infinity) - this.originNs,
    ];
  }

  /** The track of a slice among TRACKS, by default those that show when nothing is folded. */
  trackOf({ kind, id }, tracks = this.tracks) {
    return tracks.find((track) => track.kind === kind && track.find(id) !== NONE);
  }

  /** Undefined for a call or a range of a folded process. */
  shownTrackOf(slice) {
    return this.trackOf(slice, this.shownTracks);
  }

  slice(track, place) {
    const id = track?.ids[place];
    return id === undefined ? null : { pane: this, kind: track.kind, id };
  }

  /** The slice at a point of the canvas, or null. */
  sliceAt(x, y) {
    const top = y + this.scroller.scrollTop;
    if (x < GUTTER) return null;
    const timeNs = this.axis.time(x) + this.originNs;
    const reach = (track) => (this.foldedTracks.has(track) ? track.height : TRACK_HEIGHT);
    const slices = this.shownTracks
      .filter((track) => top >= track.y && top < track.y + reach(track))
      .map((track) => this.slice(track, track.nearest(timeNs, PICK_PIXELS * this.axis.nsPerPixel)));
    return slices.findLast(Boolean) ?? null;
  }

  /** Unfolds the slice's process if that hides it. */
  scrollTo(slice) {
    if (!this.shownTrackOf(slice)) {
      const track = this.trackOf(slice);
      const holds = ({ rows }) => rows.some((row) => row.tracks.includes(track));
      this.fold(this.groups.filter(holds), false);
    }
    const { scrollTop, clientHeight } = this.scroller;
    const { y, height } = this.shownTrackOf(slice);
    if (y < scrollTop || y + height > scrollTop + clientHeight) {
      this.scroller.scrollTop = y - clientHeight / 2;
    }
  }

  /** LOOK has the palette, the selection with its links, the measure, and what is switched on. */
  draw(look) {
    const { clientWidth: width, clientHeight: height, scrollTop: top } = this.scroller;
    if (width <= GUTTER || !height) return;
    const context = canvasBegin(this.canvas, width, height);
    const rows = this.rows.filter((row) => row.y + row.height > top && row.y < top + height);
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    context.translate(0, -Math.round(top));
    this.#drawFrame(context, look, rows, width);
    context.beginPath();
    context.rect(GUTTER, top, width - GUTTER, height);
    context.clip();
    this.#drawTracks(context, look, rows.flatMap((row) => row.tracks), width - GUTTER);
    if (look.edges) this.#drawEdges(context, look);
    if (look.selection?.pane === this) this.#drawSelection(context, look);
    if (look.measure) this.#drawMeasure(context, look, top, height);
  }

  #drawFrame(context, { palette }, rows, width) {
    const ticks = this.axis.ticks().times.map((timeNs) => Math.round(this.axis.x(timeNs)));
    for (const row of rows) {
      const heading = !row.tracks.length && !row.below;
      context.fillStyle = palette.css("panel");
      if (heading) context.fillRect(0, row.y, width, row.height);
      for (const x of ticks) context.fillRect(x, row.y, 1, row.height);
      context.fillRect(0, row.y + row.height - 1, width, 1);
      context.fillStyle = palette.css(heading || row.tracks[0]?.kind === "op" ? "ink" : "faint");
      const label = this.#fitted(context, row.label, (heading ? width : GUTTER) - 16);
      context.save();
      context.font = context.font.replace(/[\d.]+(?=px)/, (size) => Math.min(size, row.height));
      context.fillText(label, 12, row.y + Math.min(row.height, ROW_GAP + TRACK_HEIGHT) / 2);
      context.restore();
    }
  }

  #drawTracks(context, look, tracks, width) {
    const { palette } = look;
    const columns = Math.ceil(width * devicePixelRatio);
    const labels = [];
    if (!tracks.length) return;
    this.#strips.clear(columns, tracks.length);
    tracks.forEach((track, i) =>
      stripPaint(track, {
        body: this.#strips.line(2 * i),
        underline: look.critical && track.critical ? this.#strips.line(2 * i + 1) : null,
        startNs: this.axis.startNs + this.originNs,
        nsPerPixel: this.axis.nsPerPixel / devicePixelRatio,
        colours: this.#colours(track, palette),
        onWide(id, left, right, dimmed) {
          if (track.height < SLICE_HEIGHT) return;
          const room = (right - left) / devicePixelRatio;
          if (room >= LEAST_LABEL_PIXELS) labels.push({ track, id, left, room, dimmed });
        },
      }),
    );
    this.#strips.flush();

    const stretch = (line, y, height) =>
      context.drawImage(this.#strips.canvas, 0, line, columns, 1,
                        GUTTER, y, columns / devicePixelRatio, height);
    context.imageSmoothingEnabled = false;
    tracks.forEach((track, i) => {
      const bottom = track.y + track.height;
      stretch(2 * i, track.y, track.height);
      if (track.critical) stretch(2 * i + 1, bottom - UNDERLINE_HEIGHT, UNDERLINE_HEIGHT);
    });
    for (const { track, id, left, room, dimmed } of labels) {
      const label = this.#fitted(context, sliceLabel(this.trace, track.kind, id), room - 6);
      const x = GUTTER + left / devicePixelRatio + 3;
      context.fillStyle = palette.css(dimmed ? "faint" : "ink");
      context.fillText(label, x, track.y + SLICE_HEIGHT / 2, room - 4);
    }
  }

  #colours(track, palette) {
    const { trace } = this;
    if (this.foldedTracks.has(track)) {
      const collectives = trace.op.collective[track.ids[0]] !== NONE;
      const plain = palette.pixel(collectives ? "collective" : "crowd");
      return { slice: () => plain, crowd: plain };
    }
    return {
      slice: sliceColours(trace, track.kind, palette),
      crowd: track.kind in CROWD_COLOURS ? palette.pixel(CROWD_COLOURS[track.kind]) : null,
      critical: palette.pixel("critical"),
    };
  }

  /** As much of TEXT as fits in WIDTH. Letters are measured once each, as measuring is slow. */
  #fitted(context, text, width) {
    let length = 0;
    for (const letter of text) {
      if (!this.#letterWidths.has(letter)) {
        this.#letterWidths.set(letter, context.measureText(letter).width);
      }
      width -= this.#letterWidths.get(letter);
      if (width < 0) return [...text.slice(0, length)].slice(0, -1).join("") + "…";
      length += letter.length;
    }
    return text;
  }

  /** Where a slice is drawn, or null. Far ones are pulled in: canvases lose huge coordinates. */
  #box(slice) {
    const track = this.shownTrackOf(slice);
    if (!track) return null;
    const reach = 4 * this.axis.width;
    const [left, right] = this.interval(slice).map((timeNs) =>
      Math.min(Math.max(this.axis.x(timeNs), -reach), reach),
    );
    return { left, right, y: track.y, height: track.height, folded: this.foldedTracks.has(track) };
  }

  #drawArrow(context, from, to) {
    const start = this.#box(from), end = this.#box(to);
    if (!start || !end || start.folded || end.folded) return;
    const [startY, endY] = [start, end].map(({ y }) => y + SLICE_HEIGHT / 2);
    const bend = Math.min(Math.max((end.left - start.right) / 2, 10), 60);
    context.beginPath();
    context.moveTo(start.right, startY);
    context.bezierCurveTo(start.right + bend, startY, end.left - bend, endY, end.left - 2, endY);
    context.stroke();
    context.fill(new Path2D(`M${end.left} ${endY} l-5 -3 v6 z`));
  }

  /** The edges from other streams into the ops in view. Host waits would only clutter it. */
  #drawEdges(context, { palette }) {
    const { op, edge, words } = this.trace;
    const [first, end] = [this.axis.startNs, this.axis.endNs].map((timeNs) =>
      placeOf(edge.dst, placeOf(op.start_ns, timeNs + this.originNs)),
    );
    if (end - first > MOST_ARROWS) return;
    context.strokeStyle = context.fillStyle = palette.css("faint");
    context.globalAlpha = 0.55;
    for (let i = first; i < end; i++) {
      const src = edge.src[i], dst = edge.dst[i];
      if (words.edge_kind[edge.kind[i]] === "host" || op.stream[src] === op.stream[dst]) continue;
      this.#drawArrow(context, { kind: "op", id: src }, { kind: "op", id: dst });
    }
    context.globalAlpha = 1;
  }

  #drawSelection(context, { palette, selection, links, peers }) {
    context.lineWidth = 1.5;
    context.strokeStyle = context.fillStyle = palette.css("accent");
    for (const { from, to, how } of links.slice(0, MOST_ARROWS)) {
      context.setLineDash(how === "launch" || how === "inferred" ? [4, 3] : []);
      this.#drawArrow(context, from, to);
    }
    context.setLineDash([]);
    context.lineWidth = 1;
    for (const id of peers.ops) this.#outline(context, { kind: "op", id }, palette.css("ink"));
    context.lineWidth = 2;
    this.#outline(context, selection, palette.css("ink"));
    if (peers.last !== NONE) this.#drawLast(context, { kind: "op", id: peers.last }, palette);
  }

  /** Marks the op that joined a collective last, and its start across all rows. */
  #drawLast(context, slice, palette) {
    const { scrollTop, clientHeight } = this.scroller;
    context.fillStyle = palette.css("critical");
    context.fillRect(Math.round(this.#box(slice).left), scrollTop, 1, clientHeight);
    this.#outline(context, slice, palette.css("critical"));
  }

  #outline(context, slice, colour) {
    const box = this.#box(slice);
    context.strokeStyle = colour;
    if (box) context.strokeRect(box.left, box.y, Math.max(box.right - box.left, 1), box.height);
  }

  #drawMeasure(context, { palette, measure }, top, height) {
    const [left, right] = measure.map((timeNs) => this.axis.x(timeNs));
    context.fillStyle = palette.css("accent");
    context.globalAlpha = 0.18;
    context.fillRect(left, top, right - left, height);
  }
}
