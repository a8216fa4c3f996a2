// Connects the mouse, the keyboard and the toolbar to the timeline.
"use strict";

const CLICK_PIXELS = 3; // a pointer that moves further drags
const WHEEL_DOUBLING = 300; // pixels of the wheel that zoom twofold
const WHEEL_LINE_PIXELS = 30;

// The keys that act outside the search field: a method of the timeline, and its arguments.
const KEY_ACTIONS = {
  "w": ["zoomIn"], "+": ["zoomIn"], "=": ["zoomIn"],
  "s": ["zoomOut"], "-": ["zoomOut"],
  "a": ["panLeft"], "d": ["panRight"],
  "arrowleft": ["moveAlong", -1], "arrowright": ["moveAlong", 1],
  "arrowup": ["moveAcross", -1], "arrowdown": ["moveAcross", 1],
  "0": ["showAll"], "home": ["showAll"],
  "[": ["previousStep"], "]": ["nextStep"],
  "f": ["focus"], "b": ["goToBlocker"], "r": ["toggleFolds"],
  "c": ["toggleCritical"], "e": ["toggleEdges"], "t": ["toggleTheme"], "?": ["showHelp"],
};

/** Acts on a key, and returns whether it meant anything. */
function keyObey(timeline, event) {
  const key = event.key.toLowerCase();
  const search = byId("search");
  const typing = event.target === search;
  if (key === "escape") {
    search.blur();
    timeline.search((search.value = ""));
    timeline.deselect();
  } else if (key === "enter" ? event.target.tagName !== "BUTTON" : key === "n" && !typing) {
    search.blur();
    timeline.goToMatch(event.shiftKey ? -1 : 1);
  } else if (key === "/" && !typing) {
    search.select();
  } else if (key in KEY_ACTIONS && !typing) {
    const [method, ...values] = KEY_ACTIONS[key];
    timeline[method](...values);
  } else {
    return false;
  }
  return true;
}

function tooltipShow(slice, event) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !slice;
  if (!slice) return;
  const { pane: { trace }, kind, id } = slice;
  const duration = element("b", durationText(trace[kind].duration_ns[id]));
  tooltip.replaceChildren(duration, " ", sliceLabel(trace, kind, id));
  tooltip.style.left = "0";
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 4)}px`;
}

function pointerConnect(timeline, pane) {
  const { canvas, scroller, axis } = pane;
  let drag = null;

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    drag = { x: event.offsetX, y: event.clientY, measures: event.shiftKey, moved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const { offsetX: x, clientY: y } = event;
    const slice = drag ? null : pane.sliceAt(x, event.offsetY);
    timeline.pointerX = Math.max(x, GUTTER);
    const clickable = slice || (!drag && pane.groupAt(x, event.offsetY));
    canvas.style.cursor = clickable ? "pointer" : drag?.moved ? "grabbing" : "";
    tooltipShow(slice, event);
    if (!drag || !(drag.moved ||= Math.hypot(x - drag.x, y - drag.y) > CLICK_PIXELS)) return;
    if (drag.measures) {
      timeline.measure = [axis.time(drag.x), axis.time(x)];
      timeline.redraw();
    } else {
      timeline.pan(drag.x - x);
      scroller.scrollTop += drag.y - y;
      Object.assign(drag, { x, y });
    }
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!drag || drag.moved) return;
    const group = pane.groupAt(event.offsetX, event.offsetY);
    if (group) {
      pane.fold([group], !group.folded);
      timeline.redraw();
    } else {
      timeline.deselect();
      timeline.go(pane.sliceAt(event.offsetX, event.offsetY), false);
    }
  });
  canvas.addEventListener("lostpointercapture", () => (drag = null));
  canvas.addEventListener("pointerleave", () => {
    timeline.pointerX = null;
    tooltipShow(null);
  });
  canvas.addEventListener("dblclick", () => timeline.focus());
}

function wheelConnect(timeline, pane) {
  const turn = (event) => {
    if (event.offsetX < GUTTER) return;
    const unit = event.deltaMode ? WHEEL_LINE_PIXELS : 1;
    const across = unit * event.deltaX, down = unit * event.deltaY;
    event.preventDefault();
    tooltipShow(null);
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) timeline.pan(across || down);
    else timeline.zoom(2 ** (down / WHEEL_DOUBLING), event.offsetX);
  };
  pane.canvas.addEventListener("wheel", turn, { passive: false });
}

function controlsConnect(timeline) {
  const resizes = new ResizeObserver(() => timeline.redraw());
  addEventListener("resize", () => timeline.layOut());
  for (const pane of timeline.panes) {
    pointerConnect(timeline, pane);
    wheelConnect(timeline, pane);
    pane.scroller.addEventListener("scroll", () => timeline.redraw());
    resizes.observe(pane.scroller);
  }
  for (const button of document.querySelectorAll("[data-action]")) {
    button.addEventListener("click", () => timeline[button.dataset.action]());
  }
  byId("search").addEventListener("input", (event) => timeline.search(event.target.value));
  addEventListener("keydown", (event) => {
    const shortcut = event.metaKey || (event.ctrlKey && !event.altKey); // both together are AltGr
    if (!shortcut && !(event.altKey && event.key.length > 1) && keyObey(timeline, event)) {
      event.preventDefault();
      tooltipShow(null);
    }
  });
  SYSTEM_IS_DARK.addEventListener("change", () => timeline.recolour());
}
