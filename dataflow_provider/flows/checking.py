"""Operations that judge a job's metrics."""

from __future__ import annotations

from dataflow_provider.client.observing import Observer
from dataflow_provider.core import costs
from dataflow_provider.core.checks import MetricCheck
from dataflow_provider.core.conditions import MetricHolds
from dataflow_provider.core.errors import JobError
from dataflow_provider.core.jobs import JobChoice
from dataflow_provider.core.metrics import read_metrics
from dataflow_provider.core.record import Json
from dataflow_provider.flows.lookup import await_job, read, read_job, watching
from dataflow_provider.flows.session import Session


def check_metric(session: Session, *, job: JobChoice, check: MetricCheck) -> Json:
    found, condition = read_job(session, job), MetricHolds(check=check)
    verdict = condition.judge(read(session, found, lambda client: Observer(client).sight(condition, found)))
    if verdict.metric is None:
        reason = {
            "waiting": f"Dataflow job {found} is {found.state_name}. {verdict.detail} DataflowMetricSensor would wait.",
            "follow": f"Dataflow job {found} was replaced by {verdict.detail}. Check that job instead.",
        }.get(verdict.status, verdict.detail)
        with watching(session):
            session.fail(JobError, reason, found, final=verdict.status != "waiting")
    session.log.info("Job %s has %s: it is %s.", found, check, verdict.metric.value)
    return verdict.metric.result()


def wait_for_metric(session: Session, *, job: JobChoice, check: MetricCheck) -> Json:
    with watching(session):
        outcome = session.follow(MetricHolds(check=check), await_job(session, job))
        session.expect(outcome)
    assert outcome.metric is not None
    return outcome.metric


def job_cost(session: Session, *, job: JobChoice, prices: dict[str, float]) -> Json:
    found = read_job(session, job)
    metrics = read_metrics(read(session, found, lambda client: client.get_metrics(found)).get("metrics", []))
    description = read(session, found, lambda client: client.describe_job(found))
    estimate = costs.estimate(found, description, metrics, prices, session.client.clock.now())
    session.log.info("Job %s has cost about %.2f USD: %s", found, estimate["estimatedCost"], estimate["basis"])
    return estimate
