"""``gs://`` for a Beam pipeline, backed by the emulator's folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from apache_beam.io.filesystem import CompressionTypes, FileMetadata, FileSystem
from apache_beam.io.localfilesystem import LocalFileSystem

from dataflow_provider.emulator.storage import local_path

_BYTES = "application/octet-stream"
_disk = LocalFileSystem(None)


class FolderFileSystem(FileSystem):  # type: ignore[misc]
    """Beam finds a filesystem by looking through the subclasses of ``FileSystem``."""

    root: Path

    @classmethod
    def install(cls, root: Path) -> None:
        cls.root = root
        for other in FileSystem.get_all_subclasses():
            if other is not cls and other.scheme() == "gs":
                other.scheme = classmethod(lambda _: "unused")

    @classmethod
    def scheme(cls) -> str:
        return "gs"

    def join(self, basepath: str, *paths: str) -> str:
        for path in paths:
            basepath = f"{basepath.rstrip('/')}/{path.lstrip('/')}"
        return basepath

    def split(self, path: str) -> tuple[str, str]:
        if "/" not in path.removeprefix("gs://"):
            return path, ""
        folder, _, name = path.rpartition("/")
        return folder, name

    def mkdirs(self, path: str) -> None:
        """Cloud Storage has no folders."""

    def has_dirs(self) -> bool:
        return False

    def _list(self, dir_or_prefix: str) -> Iterator[Any]:
        folder = dir_or_prefix if dir_or_prefix.count("/") == 2 else self.split(dir_or_prefix)[0]
        for file in sorted(local_path(self.root, folder).rglob("*")):
            uri = f"gs://{file.relative_to(self.root).as_posix()}"
            if uri.startswith(dir_or_prefix) and file.is_file():
                yield self.metadata(uri)

    def create(self, path: str, mime_type: str = _BYTES, compression_type: str = CompressionTypes.AUTO) -> Any:
        return _disk.create(self._target(path), mime_type, compression_type)

    def open(self, path: str, mime_type: str = _BYTES, compression_type: str = CompressionTypes.AUTO) -> Any:
        return _disk.open(self._local(path), mime_type, compression_type)

    def copy(self, source_file_names: Sequence[str], destination_file_names: Sequence[str]) -> None:
        _disk.copy([*map(self._local, source_file_names)], [*map(self._target, destination_file_names)])

    def rename(self, source_file_names: Sequence[str], destination_file_names: Sequence[str]) -> None:
        _disk.rename([*map(self._local, source_file_names)], [*map(self._target, destination_file_names)])

    def delete(self, paths: Sequence[str]) -> None:
        _disk.delete([self._local(path) for path in paths if local_path(self.root, path).exists()])

    def exists(self, path: str) -> bool:
        return local_path(self.root, path).is_file()

    def size(self, path: str) -> Any:
        return _disk.size(self._local(path))

    def last_updated(self, path: str) -> Any:
        return _disk.last_updated(self._local(path))

    def checksum(self, path: str) -> Any:
        return _disk.checksum(self._local(path))

    def metadata(self, path: str) -> Any:
        return FileMetadata(path, self.size(path), self.last_updated(path))

    def _local(self, uri: str) -> str:
        return str(local_path(self.root, uri))

    def _target(self, uri: str) -> str:
        local_path(self.root, uri).parent.mkdir(parents=True, exist_ok=True)
        return self._local(uri)
