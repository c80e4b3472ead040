"""Labelled regions of a slide, and which of their classes are tumour."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from rapidfuzz.distance import OSA

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Heatmap, Rect
from pathattn_lib.slides.label_images import GLEASON_NAMES as GLEASON_NAMES
from pathattn_lib.slides.label_images import PNG_KEY, VERSION, read_label_image
from pathattn_lib.slides.outlines import OUTLINE_READERS, read_outlines
from pathattn_lib.slides.slide import Slide
from pathattn_lib.spreadsheets import folded
from pathattn_lib.storage import atomic

# A name must match whole: "tumour bed" and "tumour stroma" say neither one thing nor the other.
_CANCER = r"(tumou?r(al|ous)?|cancer(ous)?|(adeno)?carcinoma|malignant|metastas[ie]s|neoplastic)"
_PATTERN = r"(gleason( pattern| grade| score)?|pattern|gp|gs|g) ?[345]( ?\+ ?[345]( ?= ?\d+)?)?"
_GROWTH = r"(cribriform|glomeruloid|fused|poorly formed|solid|intraductal)"
TUMOUR = re.compile(
    rf"((invasive|prostat(e|ic)|acinar|ductal|{_GROWTH}) )*{_CANCER}( {_PATTERN})?"
    rf"|{_PATTERN}( (non )?{_GROWTH})?|(grade group|isup) ?[1-5]|{_GROWTH}|idc( p)?"
)
NOT_TUMOUR = re.compile(
    rf"(non|not|no) ?{_CANCER}|(benign|normal|healthy)( (glands?|tissue|epithelium|stroma))?"
    r"|background|glass|tissue|stroma|fat|adipose( tissue)?|nerves?|vessels?|lumen|muscle|ink"
    r"|inflammation|immune cells|lymphocytes|atrophy|(hg ?)?pin|exclusion|ignore|arte?i?fact"
)


@dataclass(frozen=True, eq=False)
class Mask:
    """`labels` is a grid of class numbers over `rect`. Label 0 is unmarked unless it has a name.

    `tumour_names` says which classes are tumour, where their names alone do not.
    """

    labels: np.ndarray
    rect: Rect
    names: Mapping[int, str]
    tumour_names: tuple[str, ...] | None = None

    def select(self, *names: str) -> Heatmap:
        """1 inside these classes, and 0 elsewhere."""
        if missing := [name for name in names if name not in self.names.values()]:
            raise InputError(
                f"The mask has no class {_listed(missing)}. "
                f"Its classes are {_listed(self.names.values())}."
            )
        chosen = [label for label, name in self.names.items() if name in names]
        return Heatmap(np.isin(self.labels, chosen), self.rect)

    def tumour(self) -> Heatmap:
        """1 on tumour. A class that could be either is refused, never guessed."""
        if self.tumour_names is not None:
            return self.select(*self.tumour_names)
        verdicts = {name: _is_tumour(name) for name in self.names.values()}
        if unclear := [name for name, verdict in verdicts.items() if verdict is None]:
            raise InputError(
                f"The mask's classes {_listed(unclear)} do not say whether they are tumour. Name "
                "those that are with load_mask(..., tumour=[...]); save_mask keeps that choice. "
                "For PANDA's codes 0 to 5, tumour=[3, 4, 5]."
            )
        return self.select(*(name for name, verdict in verdicts.items() if verdict))


def load_mask(path: str | Path, slide: Slide, *, tumour: Iterable[str | int] | None = None) -> Mask:
    """Read a label image at any scale, QuPath's GeoJSON or ASAP's XML, into the slide's frame.

    `tumour` lists the classes that are tumour, by name or by a label image's number. They need not
    all be on this slide, so one list serves a cohort. "none" says that there is no tumour.

    >>> load_mask("case.geojson", slide, tumour=["Region A"]).tumour()
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no mask file at {path}. Check the path.")
    if path.suffix.lower() in OUTLINE_READERS:
        mask = Mask(*read_outlines(path, slide))
        numbered = {}
    else:
        mask = Mask(*read_label_image(path, slide))
        numbered = {str(label): name for label, name in mask.names.items()}
    if tumour is None:
        return mask
    wanted = {_plain(str(name)) for name in ([tumour] if isinstance(tumour, str) else tumour)}
    chosen = {name for number, name in numbered.items() if number in wanted}
    chosen |= {name for name in mask.names.values() if _plain(name) in wanted}
    absent = wanted - {"none", *numbered, *map(_plain, mask.names.values())}
    for name in sorted(set(mask.names.values()) - chosen):
        verdict = _is_tumour(name)
        for given in sorted(absent):
            is_label = bool(numbered) and given.isdigit()  # a benign slide lacks those of tumour
            overlooked = not chosen and (verdict or (verdict is None and not is_label))
            if overlooked or (verdict is not False and _misspells(given, _plain(name))):
                raise InputError(
                    f"{path} has no class {given!r}, which is listed as tumour. Its classes are "
                    f"{_listed(mask.names.values())}. Correct the list or, if this slide has no "
                    "tumour, give 'none'."
                )
    return Mask(mask.labels, mask.rect, mask.names, tuple(sorted(chosen)))


def save_mask(mask: Mask, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a grey PNG of the labels, which carries their names and the rectangle."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass overwrite=True.")
    header = {
        "version": VERSION,
        "rect": np.asarray(mask.rect).tolist(),
        "names": {int(label): name for label, name in mask.names.items()},
        "tumour": mask.tumour_names,
    }
    text = PngImagePlugin.PngInfo()
    text.add_text(PNG_KEY, json.dumps(header))
    depth = np.uint8 if mask.labels.max() < 256 else np.uint16
    with atomic(path) as scratch:
        Image.fromarray(mask.labels.astype(depth)).save(scratch, "PNG", pnginfo=text)


def _is_tumour(name: str) -> bool | None:
    if TUMOUR.fullmatch(_plain(name)):
        return True
    return False if NOT_TUMOUR.fullmatch(_plain(name)) else None


def _misspells(given: str, name: str) -> bool:
    """Whether two names are nearly the same, unlike "pattern 3" and "pattern 4"."""
    tags = [re.findall(r"#.*|\d+|\b[a-z]\b|\b[iv]+\b", text) for text in (given, name)]
    return tags[0] == tags[1] and OSA.distance(given, name) <= min(2, len(name) // 4)


def _plain(name: str) -> str:
    return re.sub(r"[\s_:*()-]+", " ", folded(name)).strip()


def _listed(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in dict.fromkeys(names)]
    return ", ".join(quoted[:20]) + (f" and {len(quoted) - 20} more" if len(quoted) > 20 else "")
