"""Real Beam pipelines, in a subprocess."""

import os

import pytest

from dataflow_provider.emulator import Emulator, Pipeline
from tests.emulator.discovery import problems
from tests.emulator.support import Api, ended, states, wait_until

pytestmark = pytest.mark.slow

WORDS = """
import argparse
import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import PipelineOptions

def split(line):
    Metrics.counter("words", "lines").inc()
    Metrics.distribution("words", "length").update(len(line))
    return line.split()

parser = argparse.ArgumentParser()
parser.add_argument("--input", required=True)
parser.add_argument("--output", required=True)
known, rest = parser.parse_known_args()
with beam.Pipeline(options=PipelineOptions(rest, runner="DataflowRunner", save_main_session=True)) as p:
    words = p | beam.io.ReadFromText(known.input) | "Split" >> beam.FlatMap(split)
    words | "None" >> beam.Filter(lambda word: False)
    counts = words | beam.combiners.Count.PerElement() | "Format" >> beam.MapTuple(lambda w, n: f"{w} {n}")
    counts | beam.io.WriteToText(known.output, shard_name_template="")
"""

RAISES = """
import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

class Options(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser):
        parser.add_value_provider_argument("--amount")

def parse(_, amount):
    return int(amount.get())

options = Options()
with beam.Pipeline(options=options) as p:
    p | beam.Create([1]) | beam.Map(parse, options.amount)
"""

ENDLESS = """
import time
import apache_beam as beam

with beam.Pipeline() as p:
    p | beam.Create([600]) | beam.Map(lambda seconds: time.sleep(seconds))
"""


def pipeline(dataflow, source):
    dataflow.path("gs://shop/main.py").write_text(source)
    return Pipeline("gs://shop/main.py")


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_a_pipeline_reads_and_writes_the_folder_and_reports_its_counters(dataflow, api):
    dataflow.path("gs://shop/in/1.txt").write_text("a b\na\n")
    dataflow.path("gs://shop/in/2.txt").write_text("c a\n")
    parameters = {"input": "gs://shop/in/*.txt", "output": "gs://reports/words/out.txt"}
    job = ended(api.start(pipeline(dataflow, WORDS), parameters=parameters))

    assert states(job) == ["QUEUED", "PENDING", "RUNNING", "DONE"], api.logs(job).text
    output = dataflow.path(parameters["output"])
    assert sorted(output.read_text().splitlines()) == ["a 3", "b 1", "c 1"]
    assert list(output.parent.iterdir()) == [output]
    metrics = api.committed(job)
    assert [metrics[name] for name in ("lines", "Split-out0", "Format-out0", "None-out0")] == [3, 5, 3, 0]
    assert metrics["length"] == {"count": 3, "sum": 7, "min": 1, "max": 3, "mean": 7 / 3}
    assert problems(dataflow.requests) == []


def test_a_worker_exception_is_in_the_messages(dataflow, api):
    job = ended(api.start(pipeline(dataflow, RAISES), "classic", parameters={"amount": "bad value"}))

    assert states(job) == ["PENDING", "RUNNING", "FAILED"]
    cause, last = api.texts(job, "ERROR")
    assert cause.startswith("Error message from worker: Traceback (most recent call last):")
    assert "ValueError: invalid literal for int() with base 10: 'bad value'" in cause
    assert last == "Workflow failed."


def test_a_launcher_error_is_only_in_the_logs(dataflow, api):
    job = ended(api.start(pipeline(dataflow, WORDS)))

    assert states(job) == ["QUEUED", "FAILED"]
    assert "type" not in api.read(job)
    [error] = api.texts(job, "ERROR")
    assert "Template launch failed. See console logs." in error
    assert "arguments are required: --input" in api.logs(job).text


def test_cancel_ends_the_process(dataflow, api):
    job = api.start(pipeline(dataflow, ENDLESS))
    wait_until(lambda: job.state != "JOB_STATE_QUEUED")
    assert alive(job.pid)
    api.stop(job).raise_for_status()

    wait_until(lambda: not alive(job.pid))
    assert states(ended(job))[-3:] == ["RUNNING", "CANCELLING", "CANCELLED"]


def test_stopping_the_emulator_ends_the_process(tmp_path):
    with Emulator(tmp_path) as dataflow, Api(dataflow) as api:
        job = api.start(pipeline(dataflow, ENDLESS))
        assert alive(job.pid)
    assert not alive(job.pid)
