// The slide on screen. Only this module knows OpenSeadragon's units: the rest of the viewer sees a
// view as {x, y, width, height, scale, magnification}, a centre and a size in level-0 pixels with
// `scale` screen pixels to each.

import OpenSeadragon from "openseadragon";
import { h } from "./dom.js";
import { KernelTiles } from "./tiles.js";

const NEVER_MS = 2 ** 31 - 1;
const PAGE_SCROLL_MS = 400;

const OPTIONS = {
  drawer: "canvas", // a page may hold more viewers than it may hold WebGL contexts
  showNavigationControl: false,
  keyboardNavEnabled: false,
  tabIndex: -1,
  animationTime: 0.5,
  springStiffness: 8,
  zoomPerScroll: 1.3,
  visibilityRatio: 0.3,
  preserveImageSizeOnResize: true,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
  immediateRender: true,
  minPixelRatio: 0.6,
  maxTilesPerFrame: 64,
  maxImageCacheCount: 500,
  timeout: NEVER_MS,
};

/** Emits "view" when a new view has been drawn, and "gesture" when the user takes hold of it. */
export class Stage extends EventTarget {
  view = null;
  #tissue = null;
  #goal = () => this.fit(true); // kept until the user moves, to be met again after a resize

  constructor(slide, thumbnailUrl, ask, onError, signal) {
    super();
    this.slide = slide;
    const surface = h("div.surface");
    this.element = h(
      "div.stage",
      { tabIndex: 0, "aria-label": "Slide", "aria-busy": true },
      surface,
    );
    this.osd = OpenSeadragon({
      ...OPTIONS,
      element: surface,
      maxZoomPixelRatio: Math.max(2, this.#scaleAt(40)),
    });
    const onWaiting = (waiting) => (this.element.dataset.waiting = waiting);
    const { source } = new KernelTiles(this.osd, slide, { ask, onError, onWaiting });
    // The thumbnail lies under the tiles, so there is tissue to see while the kernel is busy.
    this.osd.addSimpleImage({ url: thumbnailUrl });
    this.osd.addTiledImage({
      tileSource: source,
      success: ({ item }) => {
        this.#tissue = item;
        item.addHandler("fully-loaded-change", () => this.osd.forceRedraw());
        this.#goal?.();
      },
    });
    this.osd.addHandler("update-viewport", () => this.#drawn());
    this.osd.addHandler("after-resize", () => queueMicrotask(() => this.#goal?.()));
    this.osd.addHandler("canvas-press", () => this.element.focus({ preventScroll: true }));
    for (const gesture of ["canvas-drag", "canvas-pinch", "canvas-double-click"]) {
      this.osd.addHandler(gesture, () => this.takeHold());
    }
    this.#shareTheWheel(signal);
    signal.addEventListener("abort", () => this.osd.destroy());
  }

  /** Tell listeners that the user is steering now. */
  takeHold() {
    this.#goal = null;
    this.dispatchEvent(new Event("gesture"));
  }

  /** The view at which the present motion will end. */
  get destination() {
    return this.#viewOf(this.osd.viewport.getBounds());
  }

  moveTo({ x, y, magnification }, immediately = false) {
    this.#aim(() => [x, y, this.#scaleAt(magnification)], immediately);
  }

  /** Show all of a rectangle, given by its centre and size. */
  frame({ x, y, width, height }, immediately = false) {
    this.#aim((box) => [x, y, Math.min(box.x / width, box.y / height)], immediately);
  }

  fit(immediately = false) {
    const [left, top, width, height] = this.slide.bounds;
    this.frame({ x: left + width / 2, y: top + height / 2, width, height }, immediately);
  }

  /** A move that the user asked for, which stops at the slide's edge and the zoom's limits. */
  steer(change, immediately = false) {
    this.takeHold();
    this.moveTo({ ...this.destination, ...change }, immediately);
    this.osd.viewport.applyConstraints(immediately);
    this.#goal = null;
  }

  #aim(place, immediately) {
    this.#goal = () => this.#aim(place, true);
    if (!this.#tissue) return;
    const { viewport } = this.osd;
    const box = viewport.getContainerSize();
    const [x, y, scale] = place(box);
    const unit = this.slide.size[0];
    const zoomFor = (scale) => (scale * unit) / box.x;
    viewport.minZoomLevel = Math.min(0.7 * viewport.getHomeZoom(), zoomFor(this.#scaleAt(2)));
    viewport.zoomTo(zoomFor(scale), null, immediately);
    viewport.panTo(new OpenSeadragon.Point(x / unit, y / unit), immediately);
    this.element.ariaBusy = true;
    this.osd.forceRedraw();
  }

  #scaleAt(magnification) {
    return (magnification * this.slide.mpp) / 10;
  }

  #viewOf(bounds) {
    const unit = this.slide.size[0]; // of both axes
    const { x, y } = bounds.getCenter().times(unit);
    const [width, height] = [bounds.width * unit, bounds.height * unit];
    const scale = this.osd.viewport.getContainerSize().x / width;
    return { x, y, width, height, scale, magnification: (10 * scale) / this.slide.mpp };
  }

  #drawn() {
    const { viewport } = this.osd;
    // A notebook hides the cells that are scrolled away, which leaves the stage no size.
    if (!this.#tissue || viewport.getContainerSize().x <= 1) return;
    const bounds = viewport.getBounds(true);
    const resting = bounds.equals(viewport.getBounds());
    this.element.ariaBusy = !(resting && this.#tissue.getFullyLoaded());
    const view = this.#viewOf(bounds);
    if (this.view && Object.keys(view).every((key) => view[key] === this.view[key])) return;
    this.view = view;
    this.dispatchEvent(new Event("view"));
  }

  /** The wheel zooms, unless it was already scrolling the notebook when the slide came under it. */
  #shareTheWheel(signal) {
    let pageScrolledAt = -Infinity;
    const onWheel = (event) => {
      const onSlide = this.element.contains(event.target);
      if (onSlide && event.timeStamp - pageScrolledAt > PAGE_SCROLL_MS) return this.takeHold();
      pageScrolledAt = event.timeStamp;
      if (onSlide) event.stopPropagation();
    };
    document.addEventListener("wheel", onWheel, { capture: true, passive: true, signal });
  }
}

/** Where a level-0 point lies on the stage, in screen pixels. */
export function onScreen(view, x, y) {
  return [(x - view.x + view.width / 2) * view.scale, (y - view.y + view.height / 2) * view.scale];
}
