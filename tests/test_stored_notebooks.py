import re
from pathlib import Path

import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_outputs_are_small_static_and_from_no_machine_in_particular(path):
    text = path.read_text(encoding="utf-8")
    outputs = [
        output for cell in nbformat.reads(text, 4).cells for output in cell.get("outputs", [])
    ]
    assert any(kind.startswith("image/") for output in outputs for kind in output.get("data", {}))
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert len(text) < 1_000_000
    assert "vnd.jupyter.widget" not in text
    assert not re.search(r"""[\s'"(]/(home|root|tmp|Users)/""", text)
