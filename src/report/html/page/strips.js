// Turns a track into one line of pixels, which its pane stretches to the track's height. The work
// grows with the pixels and not with the slices, which is what keeps a million of them quick.
"use strict";

const OPAQUE = 255 << 24;
const DIMMED = 45 << 24; // what the search did not find
const FAINTEST = 80; // the alpha of a pixel that is barely busy
const CROWD = 3; // so many slices in one pixel lose their own colours
const LEAST_PARTED_PIXELS = 4; // a slice this wide ends in a gap

/** Without a colour for crowds, slices show in proportion to their time. */
function pixelColour({ ids, busy }, first, end, colours) {
  if (end - first >= CROWD && colours.crowd !== null) return colours.crowd;
  return colours.slice(ids[placeOf(busy, (busy[first] + busy[end]) / 2, first + 1) - 1]);
}

/**
 * Paints TRACK into the cleared lines `body` and `underline`, whose first pixel is at `startNs`.
 * Calls `onWide(id, left, right, dimmed)` for each slice that has pixels of its own.
 */
function stripPaint(track, { body, underline, startNs, nsPerPixel, colours, onWide }) {
  const { ids, starts, ends, busy, critical, matches } = track;
  const column = (timeNs) => Math.floor((timeNs - startNs) / nsPerPixel);
  let first = placeOf(ends, startNs);
  for (let x = 0; first < ids.length; ) {
    x = Math.max(x, column(starts[first]));
    if (x >= body.length) break;

    let end = first + 1; // the slices from first up to end go in the pixels from x up to stop
    let stop = Math.min(column(ends[first]), body.length);
    const wide = stop > x && ends[first] - starts[first] >= nsPerPixel;
    if (!wide) {
      const edgeNs = startNs + (x + 1) * nsPerPixel;
      end = placeOf(starts, edgeNs, end);
      if (end > first + 1 && ends[end - 1] > edgeNs + nsPerPixel) end--;
      stop = x + 1;
    }

    const dimmed = matches !== null && matches[end] === matches[first];
    const share = Math.min((busy[end] - busy[first]) / nsPerPixel, 1);
    const alpha = dimmed ? DIMMED : matches ? OPAQUE : (FAINTEST + (255 - FAINTEST) * share) << 24;
    const colour = pixelColour(track, first, end, colours);
    const right = stop - x >= LEAST_PARTED_PIXELS && stop < body.length ? stop - 1 : stop;
    const marked = underline !== null && critical[end] > critical[first];
    for (let at = x; at < right; at++) {
      body[at] = colour | alpha;
      if (marked) underline[at] = colours.critical | (dimmed ? DIMMED : OPAQUE);
    }
    if (wide) onWide(ids[first], x, right, dimmed);
    x = stop;
    first = end;
  }
}

/** The lines of pixels for one drawing of a pane: two for each track in sight. */
class Strips {
  canvas = element("canvas");
  #image = null;
  #pixels = null;

  clear(width, tracks) {
    if (this.#image?.width !== width || this.#image.height < 2 * tracks) {
      this.#image = new ImageData(width, 2 * tracks);
      this.#pixels = new Int32Array(this.#image.data.buffer);
      this.canvas.width = width;
      this.canvas.height = 2 * tracks;
    }
    this.#pixels.fill(0);
  }

  line(number) {
    return this.#pixels.subarray(number * this.#image.width, (number + 1) * this.#image.width);
  }

  /** Puts what was painted on the canvas. */
  flush() {
    this.canvas.getContext("2d").putImageData(this.#image, 0, 0);
  }
}
