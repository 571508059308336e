"""Load the graph of a template that Beam has staged, with the packages and the globals that go with it."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from apache_beam.internal import pickler
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2

from dataflow_provider.emulator.storage import local_path


def load_staged(root: Path, template: Path, scratch: Path) -> tuple[Any, Any]:
    """The graph, made to run in this process, and its options. A requirements file is not installed."""
    options = json.loads(template.read_bytes())["environment"]["sdkPipelineOptions"]["options"]
    graph_file = local_path(root, options["pipelineUrl"])
    for package in sorted([*graph_file.parent.glob("*.whl"), *graph_file.parent.glob("workflow.tar.gz")]):
        shutil.unpack_archive(package, folder := scratch / package.name, "zip" if package.suffix == ".whl" else None)
        sys.path[:0] = map(str, [folder] if package.suffix == ".whl" else [*folder.glob("*"), *folder.glob("*/src")])

    pickler.set_library(options.get("pickle_library", "default"))
    for session in graph_file.parent.glob("pickled_main_session"):
        pickler.load_session(str(session))
    graph = beam_runner_api_pb2.Pipeline.FromString(graph_file.read_bytes())
    for environment in graph.components.environments.values():
        environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        del environment.dependencies[:]
    return graph, PipelineOptions([], pickle_library=options.get("pickle_library", "default"))
