// The time axis that the panes share, and its ruler. Distances are in CSS pixels.
"use strict";

const GUTTER = 150; // for the rows' labels, left of the axis
const LEAST_NS_PER_PIXEL = 0.05;
const LEAST_TICK_PIXELS = 110;
const CANVAS_FONT = '11px system-ui, "Liberation Sans", sans-serif';

/** Sizes CANVAS for the screen, and returns its context, cleared and in CSS pixels. */
function canvasBegin(canvas, width, height) {
  const columns = Math.round(width * devicePixelRatio);
  const lines = Math.round(height * devicePixelRatio);
  if (canvas.width !== columns || canvas.height !== lines) {
    canvas.width = columns;
    canvas.height = lines;
  }
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = CANVAS_FONT;
  context.textBaseline = "middle";
  return context;
}

class Axis {
  startNs = 0; // at the gutter's edge
  nsPerPixel = 1;
  width = 1; // right of the gutter
  limits = [0, 1]; // the times between which there is anything to see

  x(timeNs) {
    return GUTTER + (timeNs - this.startNs) / this.nsPerPixel;
  }

  time(x) {
    return this.startNs + (x - GUTTER) * this.nsPerPixel;
  }

  get endNs() {
    return this.time(GUTTER + this.width);
  }

  /** Keeps something in sight, and starts on a whole pixel, so that panning does not shimmer. */
  #settle(startNs) {
    const slackNs = 0.9 * this.width * this.nsPerPixel;
    const least = this.limits[0] - slackNs, most = this.limits[1] - slackNs / 9;
    const pixel = this.nsPerPixel / devicePixelRatio;
    this.startNs = Math.round(Math.min(Math.max(startNs, least), most) / pixel) * pixel;
  }

  #scale(nsPerPixel) {
    const most = (2 * (this.limits[1] - this.limits[0])) / this.width;
    // Far from zero, numbers are too coarse to tell very fine pixels apart.
    const least = Math.max(LEAST_NS_PER_PIXEL, Math.max(...this.limits.map(Math.abs)) / 2 ** 48);
    this.nsPerPixel = Math.max(Math.min(nsPerPixel, most), least);
  }

  pan(pixels) {
    this.#settle(this.startNs + pixels * this.nsPerPixel);
  }

  /** Widens the view by FACTOR, and keeps the time at X where it is. */
  zoom(factor, x) {
    const timeNs = this.time(x);
    this.#scale(this.nsPerPixel * factor);
    this.#settle(timeNs - (x - GUTTER) * this.nsPerPixel);
  }

  /** Centres the interval, and lets it fill SHARE of the width. */
  show(startNs, endNs, share = 0.96) {
    this.#scale((endNs - startNs) / (share * this.width));
    this.#settle((startNs + endNs - this.width * this.nsPerPixel) / 2);
  }

  /** Round times within the view, and the distance between them. */
  ticks() {
    const least = Math.max(LEAST_TICK_PIXELS * this.nsPerPixel, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const stepNs = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const first = Math.ceil(this.startNs / stepNs);
    const length = Math.floor(this.endNs / stepNs) - first + 1;
    return { stepNs, times: Array.from({ length }, (_, i) => (first + i) * stepNs) };
  }

  /** CAPTION says what time zero is. */
  drawRuler(canvas, palette, caption) {
    const height = canvas.clientHeight;
    const context = canvasBegin(canvas, canvas.clientWidth, height);
    const { stepNs, times } = this.ticks();
    const reachNs = Math.max(Math.abs(this.startNs), Math.abs(this.endNs));
    context.fillStyle = palette.css("faint");
    context.fillText(caption, 12, height / 2);
    for (const timeNs of times) {
      const x = Math.round(this.x(timeNs));
      context.fillRect(x, height / 3, 1, height);
      context.fillText(timeText(timeNs, stepNs, reachNs), x + 5, height / 2 + 1);
    }
  }
}
