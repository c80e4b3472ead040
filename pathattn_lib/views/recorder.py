"""The kernel's half of recording: it receives a finished take, and confirms once it is on disk.

The browser keeps a take until then, and may send it more than once. A file's name ends in a
digest of its content, so a repeat is recognised, and no other recording is ever replaced.
"""

import hashlib
import os
import re
import socket
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import Reading
from pathattn_lib.readings.recording import SUFFIX, read_recording, save_reading
from pathattn_lib.reports.findings import FINDINGS
from pathattn_lib.storage import fingerprint, scratch_folder
from pathattn_lib.views.layers import finding_legend

OnSaved = Callable[[Reading, Path], object]


@dataclass
class Recorder:
    """Where one reader's recordings of one slide go."""

    folder: Path
    slide: str
    reader: str
    expertise: str
    on_saved: OnSaved | None
    _parts: dict[str, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict))
    _confirmed: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.reader.strip():
            raise InputError("A recording needs its reader. Pass a name or a code as reader=.")
        nearest = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(
                f"Recordings cannot be written to {self.folder}. Choose another folder."
            )

    @property
    def destination(self) -> str:
        """What a take is filed under in the browser. It is the same after a restart."""
        return fingerprint(self.folder, self.reader, self.slide)

    def describe(self) -> dict[str, Any]:
        public = "BINDER_SERVICE_HOST" in os.environ or "BINDER_LAUNCH_HOST" in os.environ
        place = f"{self.folder}, on the computer “{socket.gethostname()}”"
        notice = (
            f"Your viewing, and your voice if the microphone is on, will be stored in {place}, "
            "and in this browser until then."
        )
        if public:
            notice = (
                "This is a public Binder server, so there is no microphone. Its files vanish "
                "with the session: download your recording to keep it."
            )
        return {
            "kind": "record",
            "destination": self.destination,
            "owner": fingerprint(self.folder, self.reader),
            "slide": self.slide,
            "reader": self.reader,
            "expertise": self.expertise,
            "stem": self._stem(),
            "findings": finding_legend(FINDINGS),
            "microphone": not public,
            "notice": f"Reader: {self.reader}. {notice}",
        }

    def receive(self, take: str, start: int, part: bytes) -> None:
        if take not in self._confirmed:
            self._parts[take][start] = part

    def save(self, take: str, started: str, log_bytes: int, all_bytes: int) -> dict[str, Any]:
        """Write the take whose parts have arrived, and return the confirmation."""
        if take in self._confirmed:
            return self._confirmed[take]
        whole = b"".join(part for _, part in sorted(self._parts.pop(take, {}).items()))
        if len(whole) != all_bytes:
            raise InputError("Part of the recording did not reach the kernel. Save it again.")
        digest = hashlib.sha256(whole).hexdigest()[:8]
        path = self.folder / f"{self._stem()}.{_file_safe(started)}-{digest}{SUFFIX}"
        is_new = not path.exists()
        if is_new:
            self._write(path, whole[:log_bytes], whole[log_bytes:])
        reading = read_recording(path)
        self._confirmed[take] = {"name": path.name, "duration_s": reading.duration_s}
        if is_new and self.on_saved:
            try:
                self.on_saved(reading, path)
            except Exception as error:  # the file is safe, so the browser must still hear of it
                self._confirmed[take]["warning"] = f"The recording is saved. After that: {error}"
        return self._confirmed[take]

    def _write(self, path: Path, log: bytes, voice: bytes) -> None:
        """Lay the files out as a download would be, so that the usual reader checks them."""
        with scratch_folder(self.folder) as scratch:
            arrived = scratch / "log.json"
            arrived.write_bytes(log)
            reading = read_recording(arrived)
            if reading.audio:
                reading.audio.write_bytes(voice)
            save_reading(reading, path)

    def _stem(self) -> str:
        return f"{_file_safe(self.slide)}.{_file_safe(self.reader)}"


def _file_safe(name: str) -> str:
    """Letters and digits of any script, short enough that two such names fit in a file name."""
    return re.sub(r"[^\w-]+", "_", name).strip("_").encode()[:64].decode(errors="ignore") or "_"
