import ast
import subprocess
import sys
from pathlib import Path

import pathattn_lib as pa

ORDER = [
    "errors",
    "storage",
    "pretrained",
    "spreadsheets",
    "slides",
    "reports",
    "scores",
    "readings",
    "cohorts",
    "models",
    "alignment",
    "views",
    "study",
    "planning",
    "paper_tables",
    "notebooks",
    "cli",
]


def test_each_part_imports_only_from_those_before_it():
    root, backwards = Path(pa.__file__).parent, []
    for path in root.rglob("*.py"):
        part = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("pathattn_lib"):
                for alias in node.names:
                    used = f"{node.module}.{alias.name}".split(".")[1]
                    if ORDER.index(used) > ORDER.index(part):
                        backwards.append(f"{path.relative_to(root)} imports {used}")
    assert backwards == []


def test_every_public_name_loads_and_is_documented():
    assert [name for name in pa.__all__ if not getattr(pa, name).__doc__] == []


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, pathattn_lib; print({'torch', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
