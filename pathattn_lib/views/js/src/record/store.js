// Recordings that the kernel has not confirmed yet, in the browser's IndexedDB. A recording is a
// header and numbered chunks, so each write is small however long the reading gets.

import { openDB } from "idb";

let opened;

function database() {
  return (opened ??= openDB("pathattn", 1, {
    upgrade(db) {
      db.createObjectStore("headers", { keyPath: "id" });
      db.createObjectStore("chunks");
    },
  }));
}

const chunksOf = (id) => IDBKeyRange.bound([id, 0], [id, Infinity]);

export async function keep(header, index, chunk) {
  const transaction = (await database()).transaction(["headers", "chunks"], "readwrite");
  await Promise.all([
    transaction.objectStore("headers").put(header),
    transaction.objectStore("chunks").put(chunk, [header.id, index]),
    transaction.done,
  ]);
}

export async function keptHeaders() {
  return (await database()).getAll("headers");
}

export async function keptChunks(id) {
  return (await database()).getAll("chunks", chunksOf(id));
}

export async function forget(id) {
  const transaction = (await database()).transaction(["headers", "chunks"], "readwrite");
  await Promise.all([
    transaction.objectStore("headers").delete(id),
    transaction.objectStore("chunks").delete(chunksOf(id)),
    transaction.done,
  ]);
}

/**
 * Run `work` once no other tab or view is recording or saving `id`. The claim ends with the work,
 * or with the tab. Pages served over plain HTTP have no locks; there, a recording that is still
 * going on in another tab is saved twice, in part and in full.
 */
export function whenUnclaimed(id, work) {
  return navigator.locks ? navigator.locks.request(`pathattn:${id}`, work) : work();
}
