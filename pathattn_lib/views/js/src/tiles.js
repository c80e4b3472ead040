// An OpenSeadragon tile source that gets its JPEGs from the kernel.
//
// OpenSeadragon asks for every tile that passes by. Only those of the view where the motion will
// end are sent for, a few batches at a time; the others wait here until they are in view again.
// So a kernel that was busy meets no backlog, and Jupyter's message rate limit stays far off.

import OpenSeadragon from "openseadragon";

const TILES_PER_BATCH = 8;
const BATCHES_IN_FLIGHT = 2;

export class KernelTiles {
  #waiting = new Set();
  #batches = 0;

  /** `onWaiting(true)` is called as a wait for the kernel begins, and `false` as it ends. */
  constructor(osd, slide, { ask, onError, onWaiting }) {
    Object.assign(this, { osd, ask, onError, onWaiting });
    const [width, height] = slide.size;
    this.source = new OpenSeadragon.TileSource({
      width,
      height,
      tileSize: slide.tile_px,
      minLevel: 0,
      maxLevel: Math.ceil(Math.log2(Math.max(width, height))),
    });
    Object.assign(this.source, {
      getTileUrl: (level, column, row) => `${level}/${column}/${row}`,
      hasTransparency: () => false,
      downloadTileStart: (job) => this.#waiting.add(job),
      downloadTileAbort: (job) => this.#waiting.delete(job),
    });
    osd.addHandler("update-viewport", () => this.#sendForTiles());
  }

  /** The level that OpenSeadragon will draw once it comes to rest. */
  #restingLevel() {
    const { osd, source } = this;
    const ratio = (level) => osd.viewport.deltaPixelsFromPoints(source.getPixelRatio(level)).x;
    let level = source.maxLevel;
    while (level > 0 && ratio(level) < osd.minPixelRatio) level--;
    return level;
  }

  #sendForTiles() {
    if (this.#batches === BATCHES_IN_FLIGHT || !this.#waiting.size) return;
    const bounds = this.osd.viewport.getBounds();
    const level = this.#restingLevel();
    const distance = (job) => job.tile.bounds.getCenter().distanceTo(bounds.getCenter());
    const wanted = [...this.#waiting]
      .filter((job) => job.tile.level === level && bounds.intersection(job.tile.bounds))
      .sort((a, b) => distance(a) - distance(b));
    while (wanted.length && this.#batches < BATCHES_IN_FLIGHT) {
      this.#fetch(wanted.splice(0, TILES_PER_BATCH));
    }
  }

  async #fetch(jobs) {
    this.#batches++;
    this.onWaiting(true);
    for (const job of jobs) this.#waiting.delete(job);
    const tiles = jobs.map(({ tile }) => [this.source.maxLevel - tile.level, tile.x, tile.y]);
    try {
      const { buffers } = await this.ask("tiles", { tiles });
      const images = await Promise.all(buffers.map((jpeg) => createImageBitmap(new Blob([jpeg]))));
      jobs.forEach((job, index) => job.finish(images[index], null, "imageBitmap"));
    } catch (error) {
      for (const job of jobs) job.fail(error.message, null);
      this.onError(error);
    }
    this.#batches--;
    this.onWaiting(this.#batches > 0);
    this.#sendForTiles();
  }
}
