"""The slide viewer: OpenSeadragon in a notebook widget, fed over the widget's own channel.

What to show is widget state, so it survives a reload and needs no front end yet. What is large
(tiles, layers, readings) is sent only when a browser asks, so a viewer costs little to make.
"""

import math
from collections.abc import Iterable
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Self

import anywidget
import ipywidgets
import traitlets

from pathattn_lib.errors import InputError, PathattnError
from pathattn_lib.readings.reading import Reading
from pathattn_lib.readings.scanpath import Scanpath
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.masks import Mask
from pathattn_lib.slides.slide import Slide, open_slide
from pathattn_lib.views import layers, tiles
from pathattn_lib.views.layers import Layer, Reply, Report
from pathattn_lib.views.recorder import OnSaved, Recorder
from pathattn_lib.views.replay import playback

HERE = Path(__file__).parent
_serial = count(1)


class Viewer(anywidget.AnyWidget):
    """Deep zoom on a slide, with layers over it, and a player or a recorder under it.

    `heatmap`, `mask` and `scanpath` name the layers on show ("" for none). They, `opacity` and
    `threshold` are traits: set them, observe them, or link them to ipywidgets controls.
    `recording` is true from the press of Record until the kernel has the file.

    >>> Viewer(slide).add_readings(case.readings()).add_mask(case.mask(), "Gleason")
    """

    _esm = (HERE / "js" / "loader.js").read_text(encoding="utf-8")

    heatmap = traitlets.Unicode().tag(sync=True)
    mask = traitlets.Unicode().tag(sync=True)
    scanpath = traitlets.Unicode().tag(sync=True)
    opacity = traitlets.Float(0.65, min=0, max=1).tag(sync=True)
    threshold = traitlets.Float(0, min=0, max=1).tag(sync=True)
    recording = traitlets.Bool().tag(sync=True)

    _bundle = traitlets.Instance(ipywidgets.Widget).tag(
        sync=True, **ipywidgets.widget_serialization
    )
    _slide = traitlets.Dict().tag(sync=True)
    _thumbnail = traitlets.Bytes().tag(sync=True)
    _layers = traitlets.Tuple().tag(sync=True)
    _chosen = traitlets.Dict().tag(sync=True)
    _target = traitlets.Any().tag(sync=True)
    _mode = traitlets.Any().tag(sync=True)
    _link = traitlets.Unicode().tag(sync=True)

    def __init__(self, slide: Slide | str | Path, *, height: int = 520, note: str = "") -> None:
        self.slide = slide if isinstance(slide, Slide) else open_slide(slide)
        self._by_id: dict[int, Layer] = {}
        self._recorders: dict[str, Recorder] = {}
        self._replayed: Reading | None = None
        facts = {key: getattr(self.slide, key) for key in ("name", "size", "bounds", "mpp")}
        super().__init__(
            _bundle=_shared_bundle(),
            _slide=facts | {"note": note, "height_px": height, "tile_px": tiles.TILE_PX},
            _thumbnail=tiles.thumbnail_jpeg(self.slide),
        )
        self.on_msg(self._answer)

    def __repr__(self) -> str:
        return f"Viewer of {self.slide.name} (run the notebook to explore the slide)"

    def add_heatmap(self, heatmap: Heatmap, name: str = "Heatmap") -> Self:
        """Add a map. The first layer added is shown, and a name used again replaces its layer."""
        return self._add(layers.heatmap_layer(heatmap, name))

    def add_mask(self, mask: Mask, name: str = "Mask") -> Self:
        return self._add(layers.mask_layer(mask, name))

    def add_scanpath(self, path: Scanpath, name: str = "Scanpath") -> Self:
        return self._add(layers.scanpath_layer(path, name))

    def add_readings(self, readings: Iterable[Reading], name: str = "") -> Self:
        """Add the readers' map, with menus for reader, finding and zoom, and their scanpaths."""
        readings = list(readings)
        if readings:
            simulated = all(getattr(reading, "simulated", False) for reading in readings)
            name = name or ("Simulated readers" if simulated else "Readers")
            for layer in layers.reading_layers(readings, self.slide, name):
                self._add(layer)
        return self

    def add_report(self, report: Report, name: str = "Report") -> Self:
        """Put a generated report beside the slide. A click on a sentence shows its attention."""
        return self._add(layers.report_layer(report, name))

    def fly_to(self, x: float, y: float, magnification: float = 10) -> Self:
        """Centre the view on a level-0 point."""
        if not (math.isfinite(x + y + magnification) and magnification > 0):
            raise InputError(
                f"Cannot fly to ({x}, {y}) at {magnification}x. "
                "Give level-0 pixels, and a magnification above 0."
            )
        place = {"x": float(x), "y": float(y), "magnification": float(magnification)}
        self._target = place | {"serial": next(_serial)}  # the same place twice is still a change
        return self

    def replay(self, reading: Reading) -> Self:
        """Put a player under the slide, in place of any other player or recorder."""
        layers.require(reading, Reading, "replay")
        title = layers.reader_title(reading)
        self._replayed = reading
        self._mode = {"kind": "replay", "title": title, "serial": next(_serial)}
        return self

    def record(
        self,
        folder: str | Path,
        *,
        reader: str,
        expertise: str = "",
        on_saved: OnSaved | None = None,
        slide_id: str = "",
    ) -> Self:
        """Put a Record button under the slide. Each recording becomes a new file in `folder`.

        `on_saved(reading, path)` is called once for each. `slide_id` names the slide in the file,
        where that is not the slide's file name.
        """
        place = Path(folder).expanduser().resolve()
        recorder = Recorder(place, slide_id or self.slide.name, reader, expertise, on_saved)
        self._recorders[recorder.destination] = recorder
        self._mode = recorder.describe()
        return self

    def _add(self, layer: Layer) -> Self:
        if not layer.name:
            raise InputError("A layer needs a name for its menu.")
        is_first = not self._by_id
        same = (layer.kind, layer.name)
        kept = {key: old for key, old in self._by_id.items() if (old.kind, old.name) != same}
        self._by_id = kept | {next(_serial): layer}
        with self.hold_sync():
            self._layers = tuple(each.describe() | {"id": key} for key, each in self._by_id.items())
            if is_first and layer.kind != "text":
                setattr(self, layer.kind, layer.name)
        return self

    @traitlets.validate("heatmap", "mask", "scanpath")
    def _known_layer(self, proposal: Any) -> str:
        kind, name = proposal["trait"].name, proposal["value"]
        names = [layer.name for layer in self._by_id.values() if layer.kind == kind]
        if name and name not in names:
            raise InputError(f"There is no {kind} {name!r}. Add it, or choose one of {names}.")
        return name

    def _answer(self, _: object, request: dict[str, Any], buffers: list[memoryview]) -> None:
        """Reply to every request: an error raised here would reach only JupyterLab's log."""
        try:
            fields, data = self._serve(request["kind"], request["fields"], buffers)
        except (PathattnError, OSError) as error:
            fields, data = {"error": str(error)}, []
        except Exception as error:
            self.send({"id": request["id"], "error": repr(error)})
            raise
        self.send(fields | {"id": request["id"]}, data)

    def _serve(self, kind: str, fields: dict[str, Any], buffers: list[memoryview]) -> Reply:
        match kind:
            case "tiles":
                return {}, tiles.tile_jpegs(self.slide, fields["tiles"])
            case "layer" if fields["layer"] in self._by_id:
                return self._by_id[fields["layer"]].load(*fields["chosen"])
            case "reading" if self._replayed:
                return playback(self._replayed)
            case "part":
                self._recorders[fields.pop("destination")].receive(**fields, part=bytes(buffers[0]))
                return {}, []
            case "save":
                return self._recorders[fields.pop("destination")].save(**fields), []
        return {}, []  # asked of a layer that has been replaced since, so no one is waiting


def link_viewers(*viewers: Viewer) -> ipywidgets.GridBox:
    """Viewers side by side, two to a row, that pan and zoom together.

    >>> link_viewers(Viewer(slide).add_readings(readings), Viewer(slide).add_report(report))
    """
    if len(viewers) < 2:
        raise InputError("Linking takes two viewers or more: link_viewers(left, right).")
    for viewer in viewers:
        viewer._link = viewers[0].model_id
    columns = f"repeat({3 if len(viewers) == 3 else 2}, minmax(0, 1fr))"
    return ipywidgets.GridBox(viewers, layout={"grid_template_columns": columns, "grid_gap": "8px"})


@cache
def _bundle_holder() -> ipywidgets.Widget:
    return ipywidgets.Label((HERE / "static" / "viewer.js").read_text(encoding="utf-8"))


def _shared_bundle() -> ipywidgets.Widget:
    """The widget, never displayed, that carries the JavaScript for all of a kernel's viewers."""
    if _bundle_holder().comm is None:  # closed by Widget.close_all()
        _bundle_holder.cache_clear()
    return _bundle_holder()
