"""Real streaming pipelines, between the emulator's subscriptions and tables. Each job costs a start of Beam."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dataflow_provider.emulator import Pipeline
from tests.emulator.support import ended, states, wait_until

pytestmark = pytest.mark.slow

OLD_BEAM = Path(__file__).parents[2] / ".venv-beam/bin/python"
TOPIC, SUBSCRIPTION = "projects/example-project/topics/orders", "projects/example-project/subscriptions/orders"
ORDERS, TOTALS = "example-project:shop.orders", "example-project:shop.totals"
HEAD = f"""
import json, sys
import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.pipeline_options import PipelineOptions

def parse(message):
    Metrics.counter("shop", "parsed").inc()
    return json.loads(message)

p = beam.Pipeline(options=PipelineOptions(streaming=True, save_main_session=True))
SUBSCRIPTION, TOPIC, ORDERS, TOTALS = {(SUBSCRIPTION, TOPIC, ORDERS, TOTALS)}
"""
COPIES = """
orders = p | beam.io.ReadFromPubSub(subscription=SUBSCRIPTION) | "Parse" >> beam.Map(parse)
orders | beam.io.WriteToBigQuery(ORDERS, schema="id:INTEGER,city:STRING")
"""
COUNTS = """
hourly = {"trigger": beam.trigger.Repeatedly(beam.trigger.AfterProcessingTime(3600)), "accumulation_mode": 1}
counts = orders | beam.WindowInto(beam.window.GlobalWindows(), **hourly) | beam.Map(lambda order: (order["city"], 1))
by = int(sys.argv[1].removeprefix("--by="))
totals = counts | beam.CombinePerKey(sum) | beam.MapTuple(lambda city, n: {"city": city, "n": n // by})
totals | "Totals" >> beam.io.WriteToBigQuery(TOTALS, schema="city:STRING,n:INTEGER")
"""
each_beam = pytest.mark.parametrize("python", [None, str(OLD_BEAM)], ids=["new Beam", "old Beam"])


def start(api, code, kind="flex", python=None, **fields):
    api.dataflow.path("gs://shop/main.py").write_text(f"{HEAD}{code}\np.run().wait_until_finish()")
    job = api.start(Pipeline("gs://shop/main.py", python), kind, **fields)
    wait_until(lambda: not job.active or any("work requests" in text for text in api.texts(job)))
    assert job.active, "\n".join(line.text for _, line in job.logs)
    return job


def orders(*ids, city="Pune"):
    return [json.dumps({"id": each, "city": city}) for each in ids]


def ids(dataflow):
    return sorted(row["id"] for row in dataflow.rows(ORDERS))


def causes(api, job):
    return {text.splitlines()[-1] for text in api.texts(job, "ERROR")}


def backlog_bytes(api, job):
    metric = f'metric.type="dataflow.googleapis.com/job/backlog_bytes" AND metric.labels.job_id="{job.id}"'
    query = {"filter": metric, "interval.startTime": "2020-01-01T00:00:00Z", "interval.endTime": "2100-01-01T00:00:00Z"}
    [series] = api.get(f"{api.dataflow.url}/v3/projects/example-project/timeSeries", params=query).json()["timeSeries"]
    return int(series["points"][0]["value"]["int64Value"])


@each_beam
def test_messages_become_rows_and_only_those_that_fail_come_again(dataflow, api, python):
    bad = [b"not json", json.dumps({"id": 1000, "colour": "red"}).encode()]
    dataflow.publish(SUBSCRIPTION, *orders(*range(150)))
    job = start(api, COPIES, "classic", python)
    assert ids(dataflow) == [*range(150)] and api.read(job)["type"] == "JOB_TYPE_STREAMING"
    assert causes(api, job) == set() and backlog_bytes(api, job) == 0

    dataflow.publish(SUBSCRIPTION, *orders(150, 151), *bad, *orders(152))
    assert ids(dataflow) == [*range(153)] and dataflow.backlog(SUBSCRIPTION) == bad
    assert backlog_bytes(api, job) == len(b"".join(bad))
    metrics = api.committed(job)
    assert [metrics[name] for name in ("parsed", "Parse-out0", "CurrentVcpuCount")] == [153, 153, 2]
    wait_until(lambda: len(causes(api, job)) == 2)
    assert "JSONDecodeError" in str(causes(api, job)) and "no such field: colour" in str(causes(api, job))

    api.stop(job, "DRAINED")
    dataflow.publish(SUBSCRIPTION, "after the drain")
    assert states(ended(job)) == ["PENDING", "RUNNING", "DRAINING", "DRAINED"]
    assert ids(dataflow) == [*range(153)] and dataflow.backlog(SUBSCRIPTION) == [*bad, b"after the drain"]


def test_what_a_window_holds_outlives_a_cancel_an_update_and_a_drain_that_fails(dataflow, api):
    first = start(api, COPIES + COUNTS, parameters={"by": "1"})
    dataflow.publish(SUBSCRIPTION, *orders(1, 2))
    assert ids(dataflow) == [1, 2] and dataflow.backlog(SUBSCRIPTION) == []
    api.stop(first)
    assert states(ended(first))[-1] == "CANCELLED" and len(dataflow.backlog(SUBSCRIPTION)) == 2

    dataflow.publish(SUBSCRIPTION, *orders(3))
    second = start(api, COPIES + COUNTS, parameters={"by": "1"})
    broken = start(api, COPIES + COUNTS, parameters={"by": "0"}, update=True)
    api.stop(broken, "DRAINED")
    assert [states(ended(job))[-1] for job in (second, broken)] == ["UPDATED", "DRAINED"]
    assert "ZeroDivisionError" in str(causes(api, broken)) and dataflow.rows(TOTALS) == []

    dataflow.publish(SUBSCRIPTION, *orders(4, city="Delhi"))
    api.stop(last := start(api, COPIES + COUNTS, parameters={"by": "1"}), "DRAINED")
    ended(last)
    assert sorted(map(list, map(dict.values, dataflow.rows(TOTALS)))) == [["Delhi", 1], ["Pune", 3]]
    assert ids(dataflow) == [1, 2, 3, 4] and dataflow.backlog(SUBSCRIPTION) == []


MUCH_OF_BEAM = """
from apache_beam.transforms.userstate import CombiningValueStateSpec
from apache_beam.transforms.trigger import AfterAny, AfterCount, AfterProcessingTime, Repeatedly
from google.cloud import bigquery

class Number(beam.DoFn):
    def process(self, pair, count=beam.DoFn.StateParam(CombiningValueStateSpec("count", sum))):
        count.add(1)
        yield pair[1] | {"number": count.read()}

def keep(row):
    assert not bigquery.Client().insert_rows_json("example-project.shop.own", [row])

cities = p | beam.io.ReadFromText("gs://shop/cities.csv") | beam.Map(lambda line: tuple(line.split(",")))
messages = p | beam.io.ReadFromPubSub(TOPIC, with_attributes=True, id_label="key", timestamp_attribute="at")
rows = messages | "Join" >> beam.Map(
    lambda each, names: parse(each.data) | {"city": names[each.attributes["city"]]}, beam.pvalue.AsDict(cities)
)
numbered = rows | "Key" >> beam.Map(lambda row: ("all", row)) | beam.ParDo(Number())
numbered | beam.Map(lambda row: 1 / (row["id"] != 13) and row) | beam.Map(keep)
written = rows | beam.io.WriteToBigQuery(
    "shop.orders", create_disposition="CREATE_NEVER", insert_retry_strategy="RETRY_NEVER", with_auto_sharding=True
)
refused = written.failed_rows | "Encode" >> beam.Map(lambda pair: json.dumps(pair[1]).encode())
refused | beam.io.WriteToPubSub("projects/example-project/topics/refused")
windows = rows | beam.WindowInto(beam.window.FixedWindows(1)) | beam.combiners.Count.Globally().without_defaults()
totals = windows | "Row" >> beam.Map(lambda n, window=beam.DoFn.WindowParam: {"start": int(window.start), "n": n})
totals | "Totals" >> beam.io.WriteToBigQuery(TOTALS, schema="start:INTEGER,n:INTEGER")
by_three = {"trigger": Repeatedly(AfterAny(AfterCount(3), AfterProcessingTime(3600))), "accumulation_mode": 1}
panes = rows | "ByThree" >> beam.WindowInto(beam.window.GlobalWindows(), **by_three)
panes = panes | beam.WithKeys(0) | beam.GroupByKey() | beam.MapTuple(lambda _, rows: {"n": len(rows)})
panes | "Panes" >> beam.io.WriteToBigQuery("shop.panes", schema="n:INTEGER")
"""


@each_beam
def test_topics_attributes_side_inputs_state_windows_dead_letters_and_an_update(dataflow, api, python):
    dataflow.path("gs://shop/cities.csv").write_text("p,Pune\n")
    dataflow.add_table(ORDERS, "id:INTEGER,city:STRING")
    dataflow.add_table("shop.own")
    dead_letters = "projects/example-project/subscriptions/refused"
    dataflow.add_subscription(dead_letters, "projects/example-project/topics/refused")
    dataflow.publish(TOPIC, *orders(0), attributes={"city": "p"})
    job = start(api, MUCH_OF_BEAM, python=python)

    for key in 1, 2, 2, "two":
        dataflow.publish(TOPIC, *orders(key), attributes={"key": str(key), "city": "p", "at": "2001-09-09T01:46:40Z"})
    assert wait_until(lambda: dataflow.backlog(dead_letters)) == [b'{"id": "two", "city": "Pune"}']
    assert ids(dataflow) == [1, 2]

    # The watermark follows the messages' own times, and an update takes over the state and the open windows.
    assert dataflow.rows(TOTALS) == []
    job = start(api, MUCH_OF_BEAM, python=python, update=True)
    dataflow.publish(TOPIC, *orders(4), attributes={"city": "p", "at": str(10**12 + 60_000)})
    assert wait_until(lambda: dataflow.rows(TOTALS) or causes(api, job)) == [{"start": 10**9, "n": 3}]
    dataflow.publish(TOPIC, *orders(13, 14), attributes={"city": "p", "at": str(10**12 + 60_000)})
    numbers = [(row["id"], row["number"]) for row in dataflow.rows("shop.own")]
    assert numbers == [(1, 1), (2, 2), ("two", 3), (4, 4), (14, 5)]

    api.stop(job, "DRAINED")
    assert ids(dataflow) == [1, 2, 4, 14] and dataflow.rows(TOTALS)[1:] == [{"start": 10**9 + 60, "n": 2}]
    assert dataflow.rows("shop.panes") == [{"n": 3}, {"n": 2}]


def test_of_two_jobs_on_a_subscription_the_newer_meets_each_message_first(dataflow, api):
    old = start(api, COPIES, name="blue")
    dataflow.after("launch", lambda _: dataflow.publish(SUBSCRIPTION, *orders(1, 2)))

    new = start(api, COPIES.replace("Map(parse)", "Map(lambda _: 1 / 0)"), name="green")

    assert "ZeroDivisionError" in str(causes(api, new))
    api.stop(new, "DRAINED")
    assert ids(dataflow) == [1, 2] and causes(api, old) == set()


def test_a_stream_from_another_source_is_scripted_and_says_so(api):
    code = "from apache_beam.transforms.periodicsequence import *\np | PeriodicImpulse() | beam.Map(lambda _: 1 / 0)"
    job = start(api, code)
    api.stop(job, "DRAINED")

    assert states(ended(job))[-3:] == ["RUNNING", "DRAINING", "DRAINED"]
    [warning] = api.texts(job, "WARNING")
    assert "only if Pub/Sub is its one endless source" in warning


def test_no_pipeline_tries_to_leave_loopback(tmp_path):
    command = ["unshare", "--map-root-user", "--net"]
    if sys.platform != "linux" or subprocess.run([*command, "true"]).returncode:
        pytest.skip("This machine gives no network namespace.")

    ran = subprocess.run(
        [*command, sys.executable, "-m", "tests.emulator.without_network", tmp_path],
        cwd=Path(__file__).parents[2],
        # As a user's. The namespace stands in for the suite's guard, which would act before the emulator's own.
        env={name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NO_GCE_CHECK")},
        capture_output=True,
        text=True,
    )

    assert ran.returncode == 0, ran.stderr
    found = json.loads(ran.stdout)
    assert found.pop("packets") == {"by the pipelines": 0, "by one probe": 1}
    assert found.pop("rows") == [{"id": 1, "city": "Pune"}]
    lacks = {"loads": "load jobs", "storage write": "Storage Write API", "http": "bigquery.goog", "grpc": "pubsub.goog"}
    for name, what in lacks.items():
        assert "The Dataflow emulator has no stand-in for" in found[name] and what in found[name]
