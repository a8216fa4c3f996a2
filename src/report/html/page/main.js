// Starts the page.
"use strict";

/** Gives the timeline once it is drawn. */
const timelineReady = (async () => {
  const traces = await Promise.all([...document.querySelectorAll("script.trace")].map(traceLoad));
  const timeline = new Timeline(traces);
  byId("status").hidden = true;
  controlsConnect(timeline);
  addressRestore(timeline);
  timeline.onDraw = addressKeeper(timeline);
  timeline.draw();
  return timeline;
})();

timelineReady.catch((error) => {
  byId("status").hidden = false;
  byId("status").textContent = `The timeline cannot be shown: ${error.message}`;
});
