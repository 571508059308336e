"""What a Python launch costs beside Beam's own staging of the same file."""

import json
import os
import statistics
import subprocess
import sys
import time
from unittest import mock

from benchmarks.table import SECONDS, Row
from dataflow_provider.demo import examples
from dataflow_provider.emulator import Emulator, Script
from dataflow_provider.operators import DataflowLaunchPythonOperator
from tests.support.drive import drive

PARAMETERS = {"input": "gs://shop/orders/orders.csv", "output": "gs://shop/reports/sales.csv"}


def rows(folder):
    with Emulator(folder) as dataflow:
        examples.stage(dataflow.root)
        dataflow.add_template("gs://shop/temp/*", Script(["DONE"]))
        key = dataflow.service_account_key()
        dataflow.path("gs://keys/key.json").write_text(json.dumps(key))
        with mock.patch.dict(os.environ, AIRFLOW_CONN_DATAFLOW_DEFAULT=dataflow.connection(keyfile_dict=key)):
            # The first pair writes the bytecode.
            pairs = [(_seconds(_ours, dataflow), _seconds(_beam_alone, dataflow)) for _ in range(4)][1:]
    ours, beam = map(statistics.median, zip(*pairs, strict=True))
    yield Row("Beam alone staging the sales pipeline", SECONDS, beam)
    yield Row("Added by a Python launch of it, from gs://", SECONDS, ours - beam, None, 1)


def _seconds(function, dataflow):
    began = time.perf_counter()
    function(dataflow)
    return time.perf_counter() - began


def _ours(dataflow):
    file = "gs://shop/pipelines/sales.py"
    assert drive(
        DataflowLaunchPythonOperator, py_file=file, parameters=PARAMETERS, temp_location="gs://shop/temp"
    ).value


def _beam_alone(dataflow):
    options = PARAMETERS | {"runner": "DataflowRunner", "project": dataflow.project_id, "region": dataflow.region}
    options |= {"temp_location": "gs://shop/temp", "template_location": "gs://shop/alone"}
    command = [
        sys.executable,
        dataflow.path("gs://shop/pipelines/sales.py"),
        *(f"--{k}={v}" for k, v in options.items()),
    ]
    variables = {
        "STORAGE_EMULATOR_HOST": dataflow.url,
        "GOOGLE_APPLICATION_CREDENTIALS": dataflow.path("gs://keys/key.json"),
    }
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
