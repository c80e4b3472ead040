// A recording as the library's own files, for the kernel or for download.

import { h } from "../dom.js";

const COLUMNS = ["time_s", "x", "y", "width", "height", "magnification"];
const PART_BYTES = 2 ** 21; // Jupyter's server drops a connection that sends over 10 MB at once

/** {log, voice}: a `.reading.json` file, and the audio file that it names, or null. */
export function filesOf(header, chunks) {
  const { slide, reader, expertise, stem, started, voiceType } = header;
  const name = `${stem}.${started}`;
  const sound = chunks.flatMap((chunk) => chunk.voice);
  const suffix = voiceType?.match(/ogg|mp4/)?.[0] ?? "webm";
  const heard = sound.some((bytes) => bytes.byteLength);
  const voice = heard ? new File(sound, `${name}.${suffix}`) : null;
  const rows = chunks.flatMap((chunk) => chunk.rows);
  const reading = {
    format: "pathattn-reading",
    version: 1,
    slide,
    reader,
    expertise,
    audio: voice?.name ?? null,
    marks: chunks.flatMap((chunk) => chunk.marks),
    viewports: Object.fromEntries(COLUMNS.map((key, i) => [key, rows.map((row) => row[i])])),
  };
  return { log: new File([JSON.stringify(reading)], `${name}.reading.json`), voice };
}

/** Resolves to the kernel's confirmation, once both files are on its disk. */
export async function upload(ask, header, { log, voice }) {
  const { id: take, destination, started } = header;
  const whole = new Blob([log, voice ?? ""]);
  for (let start = 0; start < whole.size; start += PART_BYTES) {
    const part = await whole.slice(start, start + PART_BYTES).arrayBuffer();
    await ask("part", { destination, take, start }, [part]);
  }
  return ask("save", { destination, take, started, log_bytes: log.size, all_bytes: whole.size });
}

export function download(file) {
  const href = URL.createObjectURL(file);
  h("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
