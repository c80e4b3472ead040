// A grid's value under each pixel of the screen, row by row, and 0 outside the grid. The canvas
// could scale a grid itself, but only to a sixteenth of a cell, which is many pixels at 40×.

export function screenSize(view) {
  return [Math.round(view.width * view.scale), Math.round(view.height * view.scale)];
}

/** For each axis, where the centres of the screen's pixels fall, in cells; -1 is outside. */
function placesIn({ rect, columns, rows }, view) {
  const corner = [view.x - view.width / 2, view.y - view.height / 2];
  return screenSize(view).map((length, axis) => {
    const cells = [columns, rows][axis];
    return Float64Array.from({ length }, (_, pixel) => {
      const share = (corner[axis] + (pixel + 0.5) / view.scale - rect[axis]) / rect[axis + 2];
      return share >= 0 && share < 1 ? share * cells : -1;
    });
  });
}

export function nearest(layer, view) {
  const { grid, columns } = layer;
  const [across, down] = placesIn(layer, view).map((places) => Int32Array.from(places));
  const values = new Uint8Array(across.length * down.length);
  down.forEach((row, y) => {
    if (row < 0) return;
    for (let x = 0, i = y * across.length; x < across.length; x++, i++) {
      if (across[x] >= 0) values[i] = grid[row * columns + across[x]];
    }
  });
  return values;
}

/** Bilinear between the centres of cells. */
export function interpolated(layer, view) {
  const { grid, columns, rows } = layer;
  const [across, down] = placesIn(layer, view);
  const centred = (place, cells) => Math.min(Math.max(place - 0.5, 0), cells - 1);
  const from = across.map((place) => centred(place, columns));
  const values = new Uint8Array(across.length * down.length);
  const line = new Float64Array(columns + 1); // one row of the screen, at the grid's columns
  const [first, last] = [across.findIndex((at) => at >= 0), across.findLastIndex((at) => at >= 0)];
  down.forEach((place, y) => {
    if (place < 0 || first < 0) return;
    const row = centred(place, rows);
    const [above, below, lower] = [Math.floor(row) * columns, Math.ceil(row) * columns, row % 1];
    for (let column = from[first] | 0; column <= Math.ceil(from[last]); column++) {
      line[column] = grid[above + column] * (1 - lower) + grid[below + column] * lower;
    }
    for (let x = first, i = y * across.length + first; x <= last; x++, i++) {
      const column = from[x] | 0;
      values[i] = line[column] + (line[column + 1] - line[column]) * (from[x] - column) + 0.5;
    }
  });
  return values;
}
