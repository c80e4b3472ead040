"""Files at a fixed commit on GitHub, fetched so that they resume and are checked before use."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import requests
from filelock import FileLock
from tqdm.auto import tqdm

from pathattn_lib.errors import PathattnError
from pathattn_lib.storage import full_disk_named

GITHUB_API = "https://api.github.com"
GITHUB_RAW = "https://raw.githubusercontent.com"
TIMEOUT_S = 60
LOCK = ".lock"


@dataclass(frozen=True)
class Remote:
    """A file, with the size and the git blob id that it must have."""

    repository: str
    commit: str
    path: str
    size: int
    blob: str


def look_up(repository: str, commit: str, path: str) -> Remote:
    """A file with the size and blob id that GitHub publishes for it."""
    url = f"{GITHUB_API}/repos/{repository}/contents/{quote(path)}"
    with reaching(url):
        accept = {"Accept": "application/vnd.github.object+json"}  # works above 1 MB too
        response = requests.get(url, {"ref": commit}, headers=accept, timeout=TIMEOUT_S)
        response.raise_for_status()
        entry = response.json()
    if not isinstance(entry, dict) or not isinstance(entry.get("size"), int) or "sha" not in entry:
        raise PathattnError(f"{url} did not describe a file. Try again later.")
    return Remote(repository, commit, path, entry["size"], entry["sha"])


def blob_id(path: Path) -> str:
    """What `git hash-object` gives."""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def fetch(files: dict[Path, Remote]) -> None:
    """Get each file that is not there yet. One that is there and differs is never replaced."""
    total = sum(remote.size for remote in files.values())
    with requests.Session() as session, tqdm(total=total, unit="B", unit_scale=True) as bar:
        for target, remote in files.items():
            if not target.exists():
                with full_disk_named(target.parent), FileLock(target.with_name(LOCK)):
                    if not target.exists():  # another process may have been fetching it
                        _download(session, remote, target, bar)
                        continue
            if blob_id(target) != remote.blob:
                raise PathattnError(
                    f"{target} differs from the published file. Move it away, and run this again."
                )
            bar.update(remote.size)


@contextmanager
def reaching(url: str) -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        raise PathattnError(
            f"Cannot get {url} ({error}). Check the network, then run the same command again: "
            "it goes on from where it stopped."
        ) from error


def _download(session: requests.Session, remote: Remote, target: Path, bar: tqdm) -> None:
    url = f"{GITHUB_RAW}/{remote.repository}/{remote.commit}/{quote(remote.path)}"
    partial = target.with_name(f".{target.name}.partial")
    with reaching(url), partial.open("ab") as file:
        if file.tell() < remote.size:
            # Ranges count the bytes as sent, so they must come uncompressed.
            headers = {"Accept-Encoding": "identity", "Range": f"bytes={file.tell()}-"}
            with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
                response.raise_for_status()
                if response.status_code != requests.codes.partial_content:
                    file.truncate(file.seek(0))
                bar.update(file.tell())
                for chunk in response.iter_content(2**14):
                    bar.update(file.write(chunk))
                    if file.tell() > remote.size:
                        break
    if blob_id(partial) != remote.blob:
        partial.unlink()
        raise PathattnError(
            f"What came from {url} does not have the expected hash, and was discarded. Run this "
            "again; if it happens again, a proxy may be changing the file."
        )
    partial.replace(target)
