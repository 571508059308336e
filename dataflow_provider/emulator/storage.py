"""The local folder that stands for ``gs://``."""

from pathlib import Path


def local_path(root: Path, uri: str) -> Path:
    """``gs://bucket/name`` is ``root/bucket/name``. ``root`` must be resolved."""
    if not uri.startswith("gs://"):
        raise ValueError(f"{uri!r} is not a Cloud Storage path. Write gs://BUCKET/NAME.")
    path = (root / uri.removeprefix("gs://")).resolve()
    if root not in path.parents:
        raise ValueError(f"{uri!r} is not inside the emulator's folder. Write gs://BUCKET/NAME.")
    return path
