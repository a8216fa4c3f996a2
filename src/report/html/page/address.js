// The view and the selection in the page's address, so that a reload or a link keeps them:
// #step=3&from=1200&to=98000&select=0.op.42
"use strict";

const ADDRESS_DELAY_MS = 200; // browsers limit how often the address may change

function addressOf({ step, axis, selection, panes }) {
  const state = new URLSearchParams();
  if (step !== null) state.set("step", step);
  state.set("from", Math.round(axis.startNs));
  state.set("to", Math.round(axis.endNs));
  if (selection) {
    state.set("select", [panes.indexOf(selection.pane), selection.kind, selection.id].join("."));
  }
  return `#${state}`;
}

/** What does not fit this page's traces is passed over. */
function addressRestore(timeline) {
  const state = new URLSearchParams(location.hash.slice(1));
  const [step, from, to] = ["step", "from", "to"].map((key) => parseInt(state.get(key)));
  const [index, kind, id] = (state.get("select") ?? "").split(".");
  const slice = { pane: timeline.panes[parseInt(index)], kind, id: parseInt(id) };
  if (timeline.panes.some(({ trace }) => trace.turn.number.includes(step))) timeline.showStep(step);
  if (slice.pane?.tracks.some((track) => track.kind === kind)) {
    if (slice.id >= 0 && slice.id < slice.pane.trace[kind].length && slice.pane.trackOf(slice)) {
      timeline.select(slice);
      slice.pane.scrollTo(slice);
    }
  }
  if (from < to && Number.isFinite(to - from)) timeline.axis.show(from, to, 1);
}

/** Returns a function to call after each change. A page inside a notebook has no address. */
function addressKeeper(timeline) {
  let timer;
  return () => {
    if (location.protocol === "about:") return;
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(null, "", addressOf(timeline)), ADDRESS_DELAY_MS);
  };
}
