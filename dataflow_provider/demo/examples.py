"""The example DAGs, and what they expect to find in Cloud Storage.

A new example's template is one more JSON file under ``storage/``, at the path that the example names.
"""

import shutil
from pathlib import Path

_HERE = Path(__file__).parent
_IN_WHEEL = _HERE / "dags"

DAGS_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _HERE.parents[1] / "dags_examples"


def stage(root: Path) -> None:
    """Put the templates, pipelines and input in the folder that stands for ``gs://``."""
    shutil.copytree(_HERE / "storage", root, dirs_exist_ok=True)
    shutil.copytree(_HERE / "pipelines", root / "shop" / "pipelines")
