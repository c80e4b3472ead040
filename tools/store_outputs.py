"""Copy executed notebooks over those in `notebooks/`, without what needs a live kernel.

A stored widget shows as an error until its cell runs, so only its text is kept.
"""

import sys
from pathlib import Path

import nbformat

WIDGET = "application/vnd.jupyter.widget-view+json"


def is_progress_bar(output: nbformat.NotebookNode) -> bool:
    data = output.get("data", {})
    return WIDGET in data and ("%|" in data["text/plain"] or "?it/s" in data["text/plain"])


def main(*executed: str) -> None:
    for path in map(Path, executed):
        notebook = nbformat.read(path, 4)
        notebook.metadata.pop("widgets", None)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs = [output for output in cell.outputs if not is_progress_bar(output)]
                for output in cell.outputs:
                    output.get("data", {}).pop(WIDGET, None)
        nbformat.write(notebook, Path(__file__).parents[1] / "notebooks" / path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
