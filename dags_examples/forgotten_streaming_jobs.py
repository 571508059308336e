"""Every Monday, report the streaming jobs that are over a week old, with their cost so far. It stops none."""

from datetime import datetime, timedelta, timezone

from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.operators import DataflowJobCostOperator, DataflowListJobsOperator


@task
def jobs_of(listing):
    return listing["jobs"]


@task
def report(jobs, costs):
    lines = [
        f"{job['jobName']}: about ${cost['estimatedCost']:,.2f} since {job['createTime'][:10]}, {job['jobUrl']}"
        for job, cost in zip(jobs, costs, strict=True)
    ]
    print("\n".join(lines))  # Send it to your team here.
    return lines


with DAG(
    "forgotten_streaming_jobs",
    schedule="0 8 * * MON",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    doc_md=__doc__,
) as dag:
    find = DataflowListJobsOperator(
        task_id="find", filter="ACTIVE", job_type="STREAMING", older_than=timedelta(weeks=1), max_items=1000
    )
    jobs = jobs_of(find.output)
    # With no such job, Airflow skips this task and the report.
    cost = DataflowJobCostOperator.partial(task_id="cost").expand(job_id=jobs)
    report(jobs, cost.output)
