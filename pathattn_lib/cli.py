"""The `pathattn` command. Each command imports what it needs, so that `--help` is instant."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pathattn_lib.errors import InputError, PathattnError
from pathattn_lib.storage import data_folder


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (PathattnError, OSError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from error


class Size(StrEnum):
    smoke = "smoke"
    pilot = "pilot"
    quick = "quick"
    paper = "paper"


class Model(StrEnum):
    histgen = "histgen"
    wsi_llava = "wsi_llava"


app = typer.Typer(
    cls=_Commands,
    help="Align a report generator's attention with where pathologists look.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
download = typer.Typer(help="Get public data, after saying its size and licence.")
app.add_typer(download, name="download", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(help="A cohort's folder.")]
SizeOption = Annotated[Size, typer.Option(envvar="PATHATTN_SIZE", help="How large a cohort.")]
Tiles = Annotated[Path | None, typer.Option(help="Real graded tiles to make mosaics of.")]
Into = Annotated[Path | None, typer.Option(help="Where to put it. [default: in data/downloads]")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before downloading.")]


@app.command()
def notebooks(folder: Annotated[Path, typer.Argument(help="A new or existing folder.")]) -> None:
    """Copy out the notebooks and the manual, overwriting nothing."""
    from pathattn_lib.notebooks import copy_notebooks

    for line in copy_notebooks(folder.expanduser()):
        typer.echo(line)


@app.command()
def practice(
    tiles: Tiles = None,
    size: SizeOption = Size.quick,
) -> None:
    """Build the practice cohort, with simulated readers, and print its folder."""
    from pathattn_lib.cohorts.practice.build import practice_cohort

    cohort = practice_cohort(tiles, size=size.value)
    typer.echo(cohort, err=True)
    typer.echo(cohort.folder)


@app.command()
def check(folder: Folder) -> None:
    """List every problem of a cohort, with its file, row and remedy."""
    from pathattn_lib.cohorts.check import check_cohort
    from pathattn_lib.cohorts.cohort import open_cohort

    if problems := check_cohort(folder):
        typer.echo("\n".join(map(str, problems)))
        typer.echo(f"{len(problems)} problem{'s' * (len(problems) > 1)}.")
        raise typer.Exit(1)
    cohort = open_cohort(folder)
    read = sum(case.has_readings for case in cohort.cases)
    typer.echo(f"{cohort}\n{read} of {len(cohort)} cases have readings. No problems.")


@app.command()
def features(
    folder: Folder,
    encoder: Annotated[
        str | None, typer.Option(help="A Transformers or timm model, by name or folder.")
    ] = None,
    patch_um: Annotated[float | None, typer.Option(help="A patch's side on the slide.")] = None,
    out_px: Annotated[int | None, typer.Option(help="Its side as the encoder sees it.")] = None,
) -> None:
    """Encode a cohort's slides, going on from where it stopped.

    Options are remembered in cohort.json. To share the slides among several GPUs, run it as
    `accelerate launch --no_python pathattn features FOLDER`.
    """
    from pathattn_lib.cohorts.features import RANK, extract_features

    options = {"encoder": encoder, "patch_um": patch_um, "out_px": out_px}
    failures = extract_features(folder, **{k: v for k, v in options.items() if v is not None})
    if RANK != 0:
        return
    if failures:
        typer.echo("Every slide has features, except these. Mend them, and run this again:")
        typer.echo("\n".join(f"{slide_id}: {reason}" for slide_id, reason in failures.items()))
        raise typer.Exit(1)
    typer.echo("Every slide has features.")


@app.command()
def reproduce(
    folder: Annotated[
        Path | None, typer.Argument(help="A cohort's folder. [default: practice cohorts]")
    ] = None,
    model: Annotated[list[Model] | None, typer.Option(help="[default: both]")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How often to train each arm.")] = 3,
    size: Annotated[Size, typer.Option(envvar="PATHATTN_SIZE", help="Of the models.")] = Size.quick,
    tiles: Tiles = None,
    planning: Annotated[
        bool, typer.Option(help="Also train with fewer read slides, and by expertise.")
    ] = True,
    to: Annotated[Path | None, typer.Option(help="[default: in data/tables]")] = None,
) -> None:
    """Train and test every arm, and write the paper's tables and figures. It resumes.

    Without a folder, each seed gets a new practice cohort, with its own partition of any tiles.
    """
    from pathattn_lib import paper_tables
    from pathattn_lib.cohorts.cohort import open_cohort
    from pathattn_lib.cohorts.practice.build import practice_cohort

    if folder and tiles:
        raise InputError("--tiles makes practice cohorts. Give either it or a cohort's folder.")
    if folder:
        cohorts = [open_cohort(folder)] * seeds
        to = to or data_folder() / "tables" / f"{cohorts[0].folder.name}-{size.value}"
    else:  # seed 0 is the notebooks' cohort, on which the recipe was chosen
        cohorts = [
            practice_cohort(tiles, size=size.value, seed=seed + 1, counts={"showcase": 0})
            for seed in range(seeds)
        ]
        to = to or data_folder() / "tables" / cohorts[0].name
    for kind in model or Model:
        table = paper_tables.reproduce(
            cohorts, kind.value, size=size.value, folder=to, plan=planning
        )
        _say(str(table.select(["bleu_4", "acc_gleason", "nss"])))
    typer.echo(to)


@download.command("tiles")
def download_tiles(to: Into = None, size: SizeOption = Size.quick, yes: Yes = False) -> None:
    """Real prostate tiles graded by pathologists; then build their practice cohort."""
    from pathattn_lib.cohorts import downloads

    practice(downloads.download_tiles(_place(to, "tiles"), lambda text: _ask(text, yes)), size)


@download.command("masks")
def download_masks(to: Into = None, yes: Yes = False) -> None:
    """Experts' Gleason masks of TCGA-PRAD slides."""
    from pathattn_lib.cohorts import downloads

    typer.echo(downloads.download_masks(_place(to, "masks"), lambda text: _ask(text, yes)))


@download.command("reports")
def download_reports(to: Into = None, yes: Yes = False) -> None:
    """WSI-Bench's prostate reports, with their official splits."""
    from pathattn_lib.cohorts import downloads

    for path in downloads.download_reports(_place(to, "reports"), lambda text: _ask(text, yes)):
        typer.echo(path)


@download.command("manifest")
def download_manifest(
    barcodes: Annotated[
        list[str] | None,
        typer.Argument(help="Barcodes, or files that hold them. [default: every slide]"),
    ] = None,
    to: Into = None,
) -> None:
    """A list of TCGA-PRAD's diagnostic slides, for the official gdc-client to download."""
    from pathattn_lib.cohorts import downloads

    wanted = [barcode for item in barcodes or () for barcode in downloads.barcodes_in(item)]
    path = downloads.write_manifest(_place(to, "slides"), wanted, _say)
    _say(f'Get them with: gdc-client download -m "{path}" -d "{path.parent}"')
    typer.echo(path)


def _place(chosen: Path | None, name: str) -> Path:
    return chosen or data_folder() / "downloads" / name


def _say(text: str) -> None:
    typer.echo(text, err=True)


def _ask(text: str, yes: bool) -> None:
    _say(text)
    if not yes:
        typer.confirm("Download?", default=True, abort=True, err=True)
