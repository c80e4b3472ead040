// Linked viewers follow the one that was moved last, within the page and with no kernel.

const members = new Set();

export function link(model, stage, signal) {
  const self = { model, stage, following: false };
  const partners = () =>
    [...members].filter(
      (other) =>
        other !== self && model.get("_link") && other.model.get("_link") === model.get("_link"),
    );
  const lead = () => {
    self.following = false;
    for (const other of partners()) other.following = true;
  };

  self.following = partners().length > 0;
  members.add(self);
  signal.addEventListener("abort", () => members.delete(self));
  stage.addEventListener("gesture", lead);
  stage.addEventListener("view", () => {
    if (self.following) return;
    const { x, y, magnification } = stage.view;
    for (const other of partners()) {
      const ratio = stage.slide.mpp / other.stage.slide.mpp; // the same place in micrometres
      other.stage.moveTo({ x: x * ratio, y: y * ratio, magnification }, true);
    }
  });
  return lead;
}
