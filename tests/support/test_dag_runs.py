"""Most of the suite sees Airflow through `run_dag`, so it must report what really happened."""

import logging
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import DAG, BaseOperator, task
from airflow.triggers.base import BaseTrigger, TriggerEvent


class Echo(BaseTrigger):
    def __init__(self, word):
        super().__init__()
        self.word = word

    def serialize(self):
        return f"{__name__}.Echo", {"word": self.word}

    async def run(self):
        self.log.info("Echoing %s", self.word)
        yield TriggerEvent({"heard": self.word})


class Shout(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Echo("hello"), method_name="resume", timeout=timedelta(minutes=1))

    def resume(self, context, event):
        return event["heard"].upper()


def test_a_deferral_is_recorded(run_dag):
    with DAG("example") as dag:
        Shout(task_id="shout")

    shout = run_dag(dag)["shout"]

    assert shout.value == "HELLO"
    assert [(each.classpath, each.kwargs, each.event) for each in shout.deferrals] == [
        (f"{__name__}.Echo", {"word": "hello"}, {"heard": "hello"})
    ]
    assert shout.log.count("Echoing hello") == 1


def test_every_failed_try_is_recorded(run_dag):
    @task(retries=1)
    def fail(ti):
        raise ValueError(f"try {ti.try_number}")

    with DAG("example") as dag:
        fail() >> Shout(task_id="after")

    run = run_dag(dag)

    assert (run.state, run["fail"].state, run["after"].state) == ("failed", "failed", "upstream_failed")
    assert run["fail"].try_number == 2
    assert [str(error) for error in run["fail"].errors] == ["try 1", "try 2"]
    with pytest.raises(AssertionError, match="ended as failed"):
        _ = run["fail"].value


def test_mapped_tasks_are_kept_apart(run_dag):
    @task
    def double(number, ti):
        logging.getLogger(__name__).info("Doubling %s", number)
        ti.xcom_push("given", {"number": str(number)})
        return 2 * number

    with DAG("example") as dag:
        double.expand(number=[3, 4])

    second = run_dag(dag, logical_date=None)["double", 1]

    assert second.xcoms == {"given": {"number": "4"}, "return_value": 8}
    assert "Doubling 4" in second.log and "Doubling 3" not in second.log
