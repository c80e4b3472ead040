"""Write one practice case: its slide, masks, viewer logs and captions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pathattn_lib.cohorts.practice.anatomy import plan_section
from pathattn_lib.cohorts.practice.mosaic import TILE_UM, Tiles, plan_mosaic
from pathattn_lib.cohorts.practice.painting import FINEST_MPP, Painter
from pathattn_lib.cohorts.practice.readers import HABITS, simulate_reader
from pathattn_lib.cohorts.practice.regions import Regions
from pathattn_lib.cohorts.practice.truth import OTHER_FINDINGS, Draw, Truth
from pathattn_lib.cohorts.practice.wording import write_report
from pathattn_lib.readings.reading import Utterance
from pathattn_lib.slides.masks import GLEASON_NAMES, Mask, save_mask
from pathattn_lib.slides.pyramid import write_pyramid
from pathattn_lib.storage import atomic

SECTION_MPP = 2.0
TILE_SIDES_PX = 128, 352  # a mosaic's tile in a training section, and in a showcase slide
PANEL = [(f"simulated-{level}-{number}", level) for level in HABITS for number in (1, 2)]
BLOCK_PX = 2048

Paint = Callable[[int, int, int, int, float], np.ndarray]


@dataclass(frozen=True)
class Canvas:
    """A slide that is painted as its rows are asked for, so that it is never whole in memory."""

    paint: Paint
    shape: tuple[int, int, int]
    mpp: float

    def __getitem__(self, rows: slice) -> np.ndarray:
        top, bottom, _ = rows.indices(self.shape[0])
        width = self.shape[1]
        blocks = [
            self.paint(left, top, min(BLOCK_PX, width - left), bottom - top, self.mpp)
            for left in range(0, width, BLOCK_PX)
        ]
        return np.concatenate(blocks, axis=1)


def write_case(folder: Path, draw: Draw, width_um: float, tiles: Tiles | None) -> dict[str, Any]:
    """Returns the case's row of cases.csv, its rows of readings.csv and the tiles used."""
    showcase, name = draw.split == "showcase", draw.slide_id
    paint: Paint
    others: tuple[str, ...]
    used: set[str] = set()
    if tiles is None:
        anatomy = plan_section(draw, width_um)
        regions, paint = anatomy.regions, Painter(anatomy, draw).paint
        mpp, others = FINEST_MPP if showcase else SECTION_MPP, OTHER_FINDINGS
    else:
        mosaic = plan_mosaic(draw, round(width_um / TILE_UM), tiles)
        regions, paint = mosaic.regions, mosaic.paint
        mpp, others = TILE_UM / TILE_SIDES_PX[showcase], ()
        used = {"/".join(path.parts[-2:]) for path, _ in mosaic.cells.values()}
    truth = Truth(regions.score(), draw.truth().present)
    height, width = (round(cells * regions.cell_um / mpp) for cells in regions.grades.shape)
    row = {
        "slide_id": name,
        "patient": f"patient-{name}",
        "split": draw.split,
        "slide": f"slides/{name}.tiff",
        "mask": f"masks/{name}.png",
        "report": write_report(truth, others, draw.random("wording")),
        "gleason": "{}+{}".format(*truth.gleason),
        **{finding: "yes" if finding in truth.present else "no" for finding in others},
    }
    write_pyramid(folder / row["slide"], Canvas(paint, (height, width, 3), mpp), mpp)
    rect = (0, 0, width, height)
    save_mask(Mask(regions.grades, rect, GLEASON_NAMES), folder / row["mask"], overwrite=True)
    if others:
        row["findings_mask"] = f"masks/{name}.findings.png"
        where = Mask(regions.findings, rect, dict(enumerate(others, start=1)), others)
        save_mask(where, folder / row["findings_mask"], overwrite=True)
    readings = [_write_reading(folder, draw, regions, mpp, *who) for who in _readers(draw)]
    return {"case": row, "readings": readings, "tiles": sorted(used)}


def _readers(draw: Draw) -> list[tuple[str, str]]:
    """The whole panel for a showcase slide; otherwise two or three of unlike expertise."""
    if draw.split in ("base", "showcase"):
        return PANEL if draw.split == "showcase" else []
    rng = draw.random("panel")
    levels = sorted(rng.permutation(len(HABITS))[: rng.integers(2, 4)])
    return [PANEL[2 * level + rng.integers(2)] for level in levels]


def _write_reading(
    folder: Path, draw: Draw, regions: Regions, mpp: float, reader: str, expertise: str
) -> dict[str, str]:
    log, said = simulate_reader(regions, mpp, expertise, draw.random(reader))
    stem = f"readings/{draw.slide_id}/{reader}"
    with atomic(folder / f"{stem}.csv") as scratch:
        log.to_csv(scratch, index=False, encoding="utf-8")
    with atomic(folder / f"{stem}.vtt") as scratch:
        scratch.write_text(_captions(said), encoding="utf-8")
    return {
        "slide_id": draw.slide_id,
        "reader": reader,
        "expertise": expertise,
        "log": f"{stem}.csv",
        "transcript": f"{stem}.vtt",
        "simulated": "yes",
    }


def _captions(said: Sequence[Utterance]) -> str:
    def clock(time_s: float) -> str:
        minutes, milliseconds = divmod(int(time_s * 1000), 60_000)
        return f"{minutes:02d}:{milliseconds / 1000:06.3f}"

    cues = (f"{clock(one.start_s)} --> {clock(one.end_s)}\n{one.text}\n" for one in said)
    return "\n".join(["WEBVTT\n", *cues])
