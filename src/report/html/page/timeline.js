// The page's state, and all that a user can do to it.
"use strict";

const ZOOM_FACTOR = 1.5;
const PAN_SHARE = 0.15; // of the width
const FOCUS_SHARE = 0.3; // that a slice fills when zoomed to

const PRODUCER_TEXTS = {
  record: "recorded",
  simulate: "simulated",
  replay: "replayed",
  pytorch: "PyTorch profile",
  nsys: "Nsight Systems profile",
};

const byId = (id) => document.getElementById(id);

/** The interval that covers all the INTERVALS, or null if they are empty. */
function intervalsJoin(intervals) {
  const startNs = Math.min(...intervals.map(([startNs]) => startNs));
  const endNs = Math.max(...intervals.map(([, endNs]) => endNs));
  return startNs <= endNs ? [startNs, endNs] : null;
}

class Timeline {
  axis = new Axis();
  palette = new Palette();
  selection = null;
  links = [];
  peers = NO_PEERS;
  measure = null; // two times on the axis
  critical = true;
  edges = true;
  step = null; // the number of the step at which the traces are lined up
  pointerX = null;
  onDraw = () => {};
  #drawDue = false;

  constructor(traces) {
    this.panes = traces.map((trace) => new Pane(trace, this.axis));
    for (const pane of this.panes) {
      this.#headingFill(pane);
      byId("panes").append(pane.section);
    }
    byId("steps").hidden = traces.every((trace) => trace.turn.length < 2);
    byId("fold").hidden = this.panes.every((pane) => pane.groups.length < 2);
    this.layOut();
    this.showAll();
  }

  layOut() {
    const room = byId("panes").clientHeight - byId("ruler").offsetHeight;
    for (const pane of this.panes) pane.layOut(room / this.panes.length);
    this.redraw();
  }

  #headingFill(pane) {
    const { trace } = pane;
    const producer = metaText(trace, "producer");
    const notes = trace.warnings.length + trace.anomaly.length;
    const about = linkElement(notes ? countText(notes, "note") : "about", () => {
      this.select(null);
      this.#panelShow(new Details(pane).ofTrace());
    });
    about.classList.toggle("warnings", notes > 0);
    const facts = [
      Object.hasOwn(PRODUCER_TEXTS, producer) ? PRODUCER_TEXTS[producer] : producer,
      metaText(trace, "changes"),
      countText(trace.op.length, "op"),
      trace.span_ns && `span ${durationText(trace.span_ns)}`,
    ];
    pane.section.querySelector("h2").append(
      element("b", plainText(trace.title)),
      element("span", trace.step_ns && `${durationText(trace.step_ns)} a step`),
      element("span.faint", facts.filter(Boolean).join(" · ")),
      about,
    );
  }

  /** Draws before the next frame, once however often it is asked. */
  redraw() {
    if (this.#drawDue) return;
    this.#drawDue = true;
    requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.#drawDue = false;
    this.#axisFit();
    const zero = this.step === null ? "the first op" : `step ${this.step}`;
    const measured = this.measure && durationText(Math.abs(this.measure[1] - this.measure[0]));
    const caption = measured ? `measured ${measured}` : `from ${zero}`;
    this.axis.drawRuler(byId("ruler"), this.palette, caption);
    for (const pane of this.panes) pane.draw(this);
    byId("step").value = this.step === null ? "all steps" : zero;
    byId("critical").ariaPressed = this.critical;
    byId("edges").ariaPressed = this.edges;
    byId("fold").ariaPressed = this.#anyFolded();
    this.onDraw();
  }

  #axisFit() {
    this.axis.width = Math.max(byId("panes").clientWidth - GUTTER, 1);
  }

  /** Puts the axis's zero at the time that ORIGIN_OF gives for each pane. */
  #lineUp(originOf) {
    for (const pane of this.panes) pane.originNs = originOf(pane.trace, pane);
    this.axis.limits = intervalsJoin(this.panes.map((pane) => pane.extent())) ?? [0, 1];
    this.measure = null;
    this.#axisFit();
    if (this.selection) this.select(this.selection); // its start has moved
    this.redraw();
  }

  showAll() {
    this.step = null;
    this.#lineUp(({ op, call, annotation }) =>
      op.start_ns[0] ?? call.start_ns[0] ?? annotation.start_ns[0] ?? 0,
    );
    const ops = intervalsJoin(this.panes.map((pane) => pane.extent("op")));
    this.axis.show(...(ops ?? this.axis.limits));
  }

  /** Lines the traces up at the start of step NUMBER, and shows it in each that has it. */
  showStep(number) {
    const turns = this.panes
      .map((pane) => ({ pane, kind: "turn", id: pane.trace.turn.number.indexOf(number) }))
      .filter(({ id }) => id !== NONE);
    this.step = number;
    // A trace that lacks the step moves out of sight, as nothing in it would compare.
    const longestNs = Math.max(...turns.map(({ pane, id }) => pane.trace.turn.duration_ns[id]));
    this.#lineUp((trace, pane) => {
      const turn = turns.find((turn) => turn.pane === pane);
      if (turn) return trace.turn.start_ns[turn.id];
      return pane.tracks.length ? pane.originNs + pane.extent()[1] + longestNs : 0;
    });
    this.axis.show(0, longestNs, 0.9);
  }

  #stepMove(direction) {
    const numbers = this.panes.flatMap(({ trace }) => [...trace.turn.number]);
    const beyond = (number) => this.step === null || direction * (number - this.step) > 0;
    const next = numbers.sort((a, b) => direction * (a - b)).find(beyond);
    if (next !== undefined) this.showStep(next);
  }

  nextStep() {
    this.#stepMove(1);
  }

  previousStep() {
    this.#stepMove(-1);
  }

  zoom(factor, x = this.pointerX ?? GUTTER + this.axis.width / 2) {
    this.axis.zoom(factor, x);
    this.redraw();
  }

  zoomIn() {
    this.zoom(1 / ZOOM_FACTOR);
  }

  zoomOut() {
    this.zoom(ZOOM_FACTOR);
  }

  pan(pixels) {
    this.axis.pan(pixels);
    this.redraw();
  }

  panLeft() {
    this.pan(-PAN_SHARE * this.axis.width);
  }

  panRight() {
    this.pan(PAN_SHARE * this.axis.width);
  }

  #panelShow(elements) {
    const panel = document.querySelector("aside");
    byId("details").replaceChildren(...elements);
    panel.hidden = !elements.length;
    panel.scrollTop = 0;
    this.#axisFit();
    this.redraw();
  }

  /** Selects SLICE, or nothing for null. */
  select(slice) {
    this.selection = slice;
    this.links = slice ? linksOf(slice) : [];
    this.peers = slice ? peersOf(slice) : NO_PEERS;
    const details = slice && new Details(slice.pane, (linked) => this.go(linked));
    this.#panelShow(slice ? details.ofSlice(slice, this.links) : []);
  }

  deselect() {
    this.measure = null;
    this.select(null);
  }

  /** Selects SLICE and brings it into sight. One too thin to see is zoomed to, if ZOOMS. */
  go(slice, zooms = true) {
    if (!slice) return;
    this.select(slice);
    const { axis } = this;
    const [startNs, endNs] = slice.pane.interval(slice);
    slice.pane.scrollTo(slice);
    if (zooms && endNs - startNs < axis.nsPerPixel) {
      axis.show(startNs, endNs + 1, LEAST_LABEL_PIXELS / axis.width);
    } else if (endNs < axis.startNs || startNs > axis.endNs) {
      axis.pan(axis.x(startNs) - GUTTER - axis.width / 3);
    }
  }

  focus() {
    if (!this.selection) return;
    const [startNs, endNs] = this.selection.pane.interval(this.selection);
    this.axis.show(startNs, endNs, this.selection.kind === "op" ? FOCUS_SHARE : undefined);
    this.redraw();
  }

  goToBlocker() {
    if (this.selection?.kind !== "op") return;
    const { pane, id } = this.selection;
    const blocker = pane.trace.reason.blocker[id] ?? NONE, call = pane.trace.op.call[id];
    if (blocker !== NONE) this.go({ pane, kind: "op", id: blocker });
    else if (call !== NONE) this.go({ pane, kind: "call", id: call });
  }

  /** Moves the selection along its track, or with none the view. */
  moveAlong(direction) {
    if (!this.selection) return this.pan(direction * PAN_SHARE * this.axis.width);
    const { pane, id } = this.selection;
    pane.scrollTo(this.selection);
    const track = pane.shownTrackOf(this.selection);
    this.go(pane.slice(track, track.find(id) + direction), false);
  }

  /** Moves the selection to the nearest slice in the next track, or with none scrolls. */
  moveAcross(direction) {
    if (!this.selection) {
      for (const pane of this.panes) pane.scroller.scrollTop += direction * 3 * TRACK_HEIGHT;
      return;
    }
    const { pane } = this.selection;
    const [startNs, endNs] = pane.interval(this.selection);
    pane.scrollTo(this.selection);
    const { shownTracks } = pane;
    const track = shownTracks[shownTracks.indexOf(pane.shownTrackOf(this.selection)) + direction];
    this.go(pane.slice(track, track?.nearest((startNs + endNs) / 2 + pane.originNs)), false);
  }

  search(text) {
    const count = this.panes.reduce((sum, pane) => sum + searchMark(pane, text), 0);
    byId("found").value = text && countText(count, "match", "matches");
    this.redraw();
  }

  /** Goes to the next match in DIRECTION, and round to the other end after the last. */
  goToMatch(direction) {
    const from = this.selection;
    const edgeNs = Math.round(direction > 0 ? this.axis.startNs : this.axis.endNs);
    const fromNs = from ? from.pane.interval(from)[0] : edgeNs;
    this.go(
      searchNext(this.panes, from, fromNs, direction) ??
        searchNext(this.panes, null, -direction * Infinity, direction),
    );
  }

  toggleCritical() {
    this.critical = !this.critical;
    this.redraw();
  }

  toggleEdges() {
    this.edges = !this.edges;
    this.redraw();
  }

  #anyFolded() {
    return this.panes.some((pane) => pane.groups.some((group) => group.folded));
  }

  toggleFolds() {
    const folded = !this.#anyFolded();
    for (const pane of this.panes) pane.fold(pane.groups, folded);
    this.redraw();
  }

  toggleTheme() {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : SYSTEM_IS_DARK.matches;
    dataset.theme = dark ? "light" : "dark";
    this.recolour();
  }

  recolour() {
    this.palette = new Palette();
    this.redraw();
  }

  showHelp() {
    this.select(null);
    this.#panelShow([byId("help").content.cloneNode(true)]);
  }
}
