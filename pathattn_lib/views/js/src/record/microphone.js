// The microphone's switch and level. It is off until the reader turns it on, and open only while
// they record.

import { h } from "../dom.js";

const switchedOn = new Set(); // for as long as the page lives, so a worklist asks once

async function openMicrophone() {
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: true });
  } catch (error) {
    const advice = "Allow it in the address bar, or switch it off and mark findings with the keys.";
    throw new Error(`The microphone cannot be used (${error.message}). ${advice}`);
  }
}

const close = (stream) => stream.getTracks().forEach((track) => track.stop());

export class Microphone {
  #level = h("meter", { hidden: true, "aria-label": "Voice level" });
  box = h("input", { type: "checkbox" });
  element = h("label", {}, this.box, "Microphone", this.#level);

  constructor({ microphone: offered, owner }, onError) {
    this.element.hidden = !offered;
    this.box.checked = offered && switchedOn.has(owner);
    this.box.onchange = async () => {
      switchedOn.delete(owner);
      if (!this.box.checked) return;
      try {
        if (!navigator.mediaDevices) throw new Error("A microphone needs HTTPS or localhost.");
        close(await openMicrophone()); // so the browser asks now, and not as the reading begins
        if (this.box.checked) switchedOn.add(owner);
      } catch (error) {
        this.box.checked = false;
        onError(error);
      }
    };
  }

  /** Run `work` with the open stream, or with null if the switch is off. */
  async during(work) {
    if (!this.box.checked) return work(null);
    const stream = await openMicrophone();
    const audio = new AudioContext();
    const analyser = audio.createAnalyser();
    audio.createMediaStreamSource(stream).connect(analyser);
    const samples = new Float32Array(analyser.fftSize);
    const timer = setInterval(() => {
      analyser.getFloatTimeDomainData(samples);
      this.#level.value = Math.sqrt(Math.max(...samples, 0));
    }, 100);
    this.#level.hidden = false;
    try {
      return await work(stream);
    } finally {
      this.#level.hidden = true;
      clearInterval(timer);
      audio.close();
      close(stream);
    }
  }
}
