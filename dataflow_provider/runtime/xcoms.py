"""The XComs through which a task tells its link, its callbacks and later tasks about its job."""

# The task's job, and how to reach it, from the moment that the task knows it: see docs/stored-formats.md.
JOB_KEY = "dataflow_job"
# The `Failure` of a task that raised a DataflowError.
FAILURE_KEY = "dataflow_failure"
# The job's id, from a drop-in launch that has succeeded.
GOOGLE_JOB_ID_KEY = "job_id"
# What to tell a person while a deploy has no job that serves, or "".
OUTAGE_KEY = "dataflow_outage"
# The Google provider's link to the job: a mapping with the job's address, or on Airflow 3 the link itself.
GOOGLE_LINK_KEY = "dataflow_job_config"
