"""Apply a Python function, kept in Cloud Storage, to each line. It runs as it is, and as a classic template."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.value_provider import ValueProvider


class Options(PipelineOptions):  # type: ignore[misc]
    @classmethod
    def _add_argparse_args(cls, parser: Any) -> None:
        # A classic template's graph is built when it is staged, so its parameters arrive later.
        parser.add_value_provider_argument("--input", help="the text files to read")
        parser.add_value_provider_argument("--output", help="the file to write")
        parser.add_value_provider_argument("--function_path", help="a Python file")
        parser.add_value_provider_argument("--function_name", help="a function in it, from line to line")


class Transform(beam.DoFn):  # type: ignore[misc]
    def __init__(self, path: ValueProvider, name: ValueProvider) -> None:
        self.path, self.name = path, name

    def setup(self) -> None:
        namespace: dict[str, Callable[[str], str]] = {}
        with FileSystems.open(self.path.get()) as source:
            exec(compile(source.read(), self.path.get(), "exec"), namespace)
        self.function = namespace[self.name.get()]

    def process(self, line: str) -> Iterator[str]:
        yield self.function(line)


def main() -> None:
    options = Options()
    with beam.Pipeline(options=options) as pipeline:
        (
            pipeline
            | "Read" >> beam.io.ReadFromText(options.input)
            | "Transform" >> beam.ParDo(Transform(options.function_path, options.function_name))
            | "Write" >> beam.io.WriteToText(options.output, shard_name_template="")
        )


if __name__ == "__main__":
    main()
