"""Which file belongs to which slide, judged by names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from pathattn_lib.cohorts.layout import read_json
from pathattn_lib.errors import InputError
from pathattn_lib.slides.slide import SUFFIXES as SLIDE_SUFFIXES
from pathattn_lib.spreadsheets import folded

FEATURE_SUFFIXES = (".pt", ".pth", ".h5", ".hdf5")  # some tools leave only coordinates in the .h5
_WORD = re.compile(r"[^\W_]+")


def files_in(place: str | Path | None, suffixes: Sequence[str]) -> list[Path]:
    """One file, or the files of these kinds at any depth of a folder, without hidden ones."""
    if place is None:
        return []
    place = Path(place).expanduser().resolve()
    if place.is_file():
        return [place]
    found = [
        path
        for path in sorted(place.rglob("*"))
        if path.suffix.lower() in suffixes
        and path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(place).parts)
    ]
    if not found:
        cause = f"holds no {', '.join(suffixes)} file" if place.is_dir() else "does not exist"
        raise InputError(f"{place} {cause}. Check the path.")
    return found


def only(slide_id: str, kind: str, paths: list[Path], preferred: Sequence[str] = ()) -> Path:
    """A slide's one file of a kind. Among copies in several formats, the first preferred wins."""
    for suffix in preferred:
        if fitting := [path for path in paths if path.suffix.lower() == suffix]:
            paths = fitting
            break
    if len(paths) > 1:
        raise InputError(
            f"Both {paths[0]} and {paths[1]} could be the {kind} of '{slide_id}'. Rename or move "
            "one, or pass the folder that holds only the right ones."
        )
    return paths[0]


def qupath_image(path: Path) -> str | None:
    """The name of the image that a file in a QuPath project's `data/<entry>/` is about.

    Empty for the project's other files, and None for a file that QuPath did not put there.
    """
    for top in path.parents[:4]:
        project, parts = top / "project.qpproj", path.relative_to(top).parts
        if parts[0] in ("data", "classifiers") and project.is_file():
            try:
                images = read_json(project, 2**28)["images"]
                names = {str(image["entryID"]): image["imageName"] for image in images}
                return re.sub(r"(\.\w{3,4}) - .*", r"\1", names.get(parts[1], ""))  # less a series
            except (LookupError, TypeError, AttributeError) as error:
                raise InputError(f"{project} lists no images. Save it again in QuPath.") from error
    return None


class SlideNames:
    """Finds slides by name, in any letter case; a TCGA slide also answers to its barcode."""

    def __init__(self, slide_ids: Iterable[str]) -> None:
        self._slides: dict[str, list[str]] = {}
        self._starts: dict[str, list[str]] = {}
        for slide_id in slide_ids:
            name = folded(slide_id)
            for key in {name, name.split(".")[0] if name.startswith("tcga-") else name}:
                self._slides.setdefault(key, []).append(slide_id)
            for word in _WORD.finditer(name):
                self._starts.setdefault(name[: word.end()], []).append(slide_id)

    def named(self, name: str) -> str | None:
        """The slide with this name, which may be written as a path or with its extension."""
        path = PureWindowsPath(name)
        is_file = path.suffix.lower() in (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES)
        return self._exact(name) or (self._exact(path.stem) if is_file else None)

    def starting(self, words: str) -> list[str]:
        """The slides whose names start with these whole words, as P1_A and P1_B do with P1."""
        return self._starts.get(folded(words), [])

    def within(self, path: Path, root: Path) -> tuple[str, str] | None:
        """The one slide that a file's name, or else its folder's, mentions; and the other words.

        `case_1_ada.tsv`, `case_1/ada.tsv` and `ada/case_1.tsv` all give ("case_1", "ada").
        """
        parts = [path.stem, *reversed(path.relative_to(root).parts[:-1])]
        parts = [unicodedata.normalize("NFC", part) for part in parts]
        for place, part in enumerate(parts):
            if mentions := self._mentions(part):
                if len({slide_id for slide_id, _, _ in mentions}) > 1:
                    return None
                slide_id, start, end = mentions[0]
                rest = f"{part[:start]} {part[end:]}".strip(" ._-")
                others = [*reversed(parts[place + 1 :]), rest, *reversed(parts[:place])]
                return slide_id, " ".join(filter(None, others))
        return None

    def _exact(self, name: str) -> str | None:
        slides = self._slides.get(folded(name), [])
        return slides[0] if len(slides) == 1 else None

    def _mentions(self, text: str) -> list[tuple[str, int, int]]:
        """Slide names made of whole words, longest first, so that case_1 is not in case_10."""
        words = list(_WORD.finditer(text))
        starts = sorted({0, *(word.start() for word in words)})
        ends = sorted({len(text), *(word.end() + more for word in words for more in (0, 1))})
        ends = [end for end in ends if not text[end - 1 : end + 1].isalnum() or end == len(text)]
        found: list[tuple[str, int, int]] = []
        for start in starts:
            if found and start < found[-1][2]:
                continue
            for end in reversed(ends):
                if slide_id := self._exact(text[start:end]):
                    found.append((slide_id, start, end))
                    break
        return found
