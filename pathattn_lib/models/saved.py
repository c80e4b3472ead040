"""Loading a model that `ReportModel.save` wrote."""

import json
from pathlib import Path

from pathattn_lib.errors import InputError
from pathattn_lib.models.histgen.model import HistGen
from pathattn_lib.models.report_model import DESCRIPTION, FORMAT_VERSION, ReportModel
from pathattn_lib.models.wsi_llava.model import WsiLlava
from pathattn_lib.storage import check_version


def load_model(folder: str | Path) -> ReportModel:
    """The saved model, on the CPU and in evaluation mode.

    >>> model.save("data/models/mine")
    >>> model = load_model("data/models/mine")
    """
    path = Path(folder) / DESCRIPTION
    try:
        description = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Give a folder that model.save() wrote; official "
            "weights load with HistGen.from_official or WsiLlava.from_pretrained."
        ) from error
    check_version(path, description.get("version"), FORMAT_VERSION)
    kind = HistGen if description["kind"] == HistGen.protocol else WsiLlava
    return kind.restore(Path(folder), description).eval()
