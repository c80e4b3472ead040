// Requests to the kernel over the widget's own comm. A busy kernel answers late and a dropped
// connection never, so a request is repeated, ever more slowly. All of them are safe to repeat.

const FIRST_REPEAT_MS = 10_000;
const SLOWEST_REPEAT_MS = 120_000;

const channels = new WeakMap();

export function uniqueId() {
  return crypto.getRandomValues(new Uint32Array(3)).join("-");
}

/** The model's `ask(kind, fields, buffers)`, which resolves to the reply and its `buffers`. */
export function channelOf(model) {
  if (!channels.has(model)) channels.set(model, openChannel(model));
  return channels.get(model);
}

function openChannel(model) {
  const waiting = new Map();
  model.on("msg:custom", (reply, buffers) => waiting.get(reply.id)?.({ ...reply, buffers }));

  return (kind, fields, buffers = []) =>
    new Promise((resolve, reject) => {
      const id = uniqueId(); // replies reach every page that shows the widget
      let timer;
      const send = (patience) => {
        timer = setTimeout(send, patience, Math.min(2 * patience, SLOWEST_REPEAT_MS));
        try {
          model.send({ id, kind, fields }, undefined, buffers);
        } catch (error) {
          console.warn("pathattn: the kernel cannot be reached", error);
        }
      };
      waiting.set(id, (reply) => {
        clearTimeout(timer);
        waiting.delete(id);
        if (reply.error) reject(new Error(reply.error));
        else resolve(reply);
      });
      send(FIRST_REPEAT_MS);
    });
}
