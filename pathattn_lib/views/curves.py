"""Loss curves that redraw themselves while a model trains."""

import base64
import io
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

PANELS = {
    "text_loss": "Text loss (nats per token)",
    "alignment_loss": "Alignment loss (each run's own kind)",
}
DASHES = ("-", "--", "-.", ":")  # arms often coincide, and a solid line would hide the others


class LossCurves:
    """Pass one as `watch=`. Each run that it watches adds a line.

    >>> pa.fine_tune(model, cohort, watch=pa.LossCurves(note=cohort.note))
    """

    def __init__(self, note: str = "") -> None:
        self.note = note
        self.histories: dict[str, pd.DataFrame] = {}
        self._shown: Any = None

    def __call__(self, name: str, history: pd.DataFrame) -> None:
        self.histories[name] = history
        picture = {"image/png": self._png()}
        if self._shown is None:
            self._shown = display(picture, raw=True, display_id=True)
        else:
            self._shown.update(picture, raw=True)

    def figure(self) -> Figure:
        """Each loss against the epoch, as a running mean over one epoch."""
        columns = [c for c in PANELS if any(h[c].notna().any() for h in self.histories.values())]
        figure = Figure(figsize=(4.6 * len(columns), 3.2), layout="constrained")
        for ax, column in zip(
            figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True
        ):
            for place, (name, history) in enumerate(self.histories.items()):
                steps = int((history["epoch"] == 1).sum())
                epochs, colour = history["step"] / steps, f"C{place}"
                dashes = DASHES[place % len(DASHES)]
                smooth = history[column].rolling(steps, min_periods=1).mean()
                if smooth.notna().any():
                    ax.plot(epochs, smooth, color=colour, linestyle=dashes, label=name)
                if column == "text_loss" and "val_loss" in history:
                    ax.plot(
                        epochs, history["val_loss"], ".", color=colour, label=f"{name}, validation"
                    )
            ax.set(title=PANELS[column], xlabel="epoch")
            if column == "alignment_loss":
                # Plain labels: the parser of 10^x keeps its callers' frames, and so whole models.
                ax.set_yscale("log")
                ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                ax.yaxis.set_major_formatter("{x:g}")
                ax.yaxis.set_minor_formatter("")
            ax.spines[["top", "right"]].set_visible(False)
            ax.legend(frameon=False, fontsize="small")
        figure.supxlabel(self.note, fontsize="x-small", color="0.35", wrap=True, parse_math=False)
        return figure

    def _png(self) -> str:
        buffer = io.BytesIO()
        self.figure().savefig(buffer, format="png", dpi=90)
        return base64.b64encode(buffer.getvalue()).decode()
