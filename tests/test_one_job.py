"""One job per task, whatever fails. Real signals and a real scheduler are in tests/stack."""

import itertools
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import AirflowTaskTimeout

from dataflow_provider.core import errors
from dataflow_provider.core.times import now, parse_time
from dataflow_provider.emulator import Script, Step, Stop
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.operators import DataflowLaunchClassicTemplateOperator, DataflowLaunchFlexTemplateOperator
from tests.support.drive import Killer, Rendered, Task
from tests.support.versions import AIRFLOW, PythonOperator, refusal

pytestmark = pytest.mark.slow

TEMPLATE = "gs://shop/sales.json"
POLL = 0.01
AT_ONCE = Script(["DONE"])
SOON = Script([Step("RUNNING", polls=3), "DONE"])
LOST_ANSWERS = {
    "reset": {"reset": True},
    "503": {"status": 503},
    "error page": {"status": 502, "html": True},
    "empty": {"status": 200, "body": {}},
}


@pytest.fixture(params=[True, False], ids=["deferred", "blocking"])
def deferrable(request):
    return request.param


@pytest.fixture
def new_task(dataflow, deferrable):
    """`new_task(script, ...)` is a waiting launch, whose jobs follow these scripts."""

    def make(*scripts, **arguments):
        if scripts:
            dataflow.add_template(TEMPLATE, *scripts)
        defaults = {"job_name": "sales", "wait": True, "poll_interval": POLL, "deferrable": deferrable}
        return Task(DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, **defaults | arguments)

    return make


@pytest.fixture(params=["steady name", "changing name"])
def name(request):
    return "sales" if request.param == "steady name" else changing_name()


def changing_name():
    count = itertools.count()
    return Rendered(lambda: f"sales-{next(count)}")


def die_launching(dataflow, task):
    """A try whose launch goes through, and that never hears of it."""
    with Killer(dataflow, task).at("launch", carry_out=True):
        assert task.run().died
    return dataflow.jobs[-1]


def run_out_the_clock(deferred_try):
    """As if the try had begun an hour ago, and its deadline had just come."""
    trigger = deferred_try.triggers[-1]
    trigger["wait"]["deadline"] = now().isoformat()
    trigger["progress"]["started"] = (now() - timedelta(hours=1)).isoformat()


def states(dataflow):
    return [job.state.removeprefix("JOB_STATE_") for job in dataflow.jobs]


def ran_in_turn(first, second):
    return not first.active and first.history[-1].time <= second.created


# The launch's answer is lost


@pytest.mark.parametrize("fault", LOST_ANSWERS.values(), ids=LOST_ANSWERS)
@pytest.mark.parametrize("job_is", ["never created", "running", "finished"])
def test_a_lost_answer_leaves_one_job(dataflow, new_task, name, fault, job_is):
    dataflow.fail("launch", **fault, carry_out=job_is != "never created")

    result = new_task(AT_ONCE if job_is == "finished" else SOON, job_name=name).run()

    [job] = dataflow.jobs
    assert result.value["jobId"] == result.xcoms["jobId"] == job.id
    assert len(dataflow.calls("launch")) == (2 if job_is == "never created" else 1)


def test_a_launch_that_times_out_leaves_one_job(dataflow, new_task):
    dataflow.fail("launch", hang=True, carry_out=True)

    result = new_task(AT_ONCE, request_timeout=1).run()

    assert [result.value["jobId"]] == [job.id for job in dataflow.jobs]


def test_a_lost_answer_for_a_job_that_lists_leave_out(dataflow, new_task, name):
    dataflow.settings.list_queued_jobs = False
    dataflow.fail("launch", reset=True, carry_out=True)
    dataflow.after("launch", lambda _: dataflow.jobs[0].set_state("DONE"), skip=2)

    result = new_task(Script.holds("QUEUED"), job_name=name).run()

    assert [result.value["jobId"]] == [job.id for job in dataflow.jobs]
    assert [request.status for request in dataflow.calls("launch")] == [None, 409, 409]


def test_a_lost_answer_for_a_job_that_failed_spends_the_try(dataflow, new_task):
    dataflow.fail("launch", reset=True, carry_out=True)

    result = new_task(Script(["FAILED"], errors=["Out of memory"])).run()

    assert "Out of memory" in str(result.error) and not result.is_final
    assert states(dataflow) == ["FAILED"]


def test_launches_that_are_never_answered_end_in_an_error_that_is_retried(dataflow, new_task):
    task = new_task(AT_ONCE)
    dataflow.fail("launch", 503, times=None)

    first = task.run()
    dataflow.clear_faults()

    assert isinstance(first.error, errors.TransientError) and not first.is_final
    assert len(dataflow.calls("launch")) == 11
    assert [task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


# The worker dies, and the task is retried


@pytest.mark.parametrize("carry_out", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("request_number", range(4))
def test_a_death_at_any_request_leaves_one_job(dataflow, new_task, name, request_number, carry_out):
    task = new_task(SOON, job_name=name)
    with Killer(dataflow, task).at(skip=request_number, carry_out=carry_out):
        assert task.run().died

    assert [task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


# Airflow 2 stores no link, so there is one write less.
@pytest.mark.parametrize("writes", range(5 if AIRFLOW >= (3, 0) else 4))
def test_a_death_at_any_write_leaves_one_job(dataflow, new_task, writes):
    task = new_task(SOON, job_name=changing_name())
    task.writes_left = writes
    assert task.run().died

    assert [task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


@pytest.mark.parametrize("note", ["kept", "lost", "out of reach"])
@pytest.mark.parametrize("state", ["QUEUED", "PENDING", "RUNNING", "DONE"])
def test_a_retry_takes_up_its_job(dataflow, new_task, name, state, note):
    task = new_task(Script.holds(state), job_name=name, wait=False)
    task.store.is_down = note == "out of reach"
    job = die_launching(dataflow, task)
    if note == "lost":
        task.store.clear()

    retry = task.run()

    assert retry.value["jobId"] == retry.xcoms["jobId"] == job.id
    assert len(dataflow.calls("launch")) == 1


def test_a_retry_takes_up_a_classic_job(dataflow, deferrable):
    dataflow.add_template(TEMPLATE, SOON)
    arguments = {"template_path": TEMPLATE, "wait": True, "poll_interval": POLL, "deferrable": deferrable}
    task = Task(DataflowLaunchClassicTemplateOperator, **arguments)
    job = die_launching(dataflow, task)

    assert task.run().value["jobId"] == job.id
    assert states(dataflow) == ["DONE"]


def test_a_retry_takes_up_a_job_that_lists_leave_out(dataflow, new_task, name):
    dataflow.settings.list_queued_jobs = False
    task = new_task(Script.holds("QUEUED"), job_name=name)
    job = die_launching(dataflow, task)
    die_launching(dataflow, task)
    dataflow.after("launch", lambda _: job.set_state("DONE"), skip=1)

    assert task.run().value["jobId"] == job.id
    assert states(dataflow) == ["DONE"]


def test_a_note_that_is_out_of_date_does_not_hide_the_job(dataflow):
    dataflow.add_template(TEMPLATE, AT_ONCE)
    arguments = {"template_spec_path": TEMPLATE, "job_name": changing_name(), "poll_interval": POLL}
    task = Task(DataflowLaunchFlexTemplateOperator, **arguments)
    dataflow.fail("launch", 429)
    dataflow.after("launch", lambda _: setattr(task.store, "is_down", True))
    task.start()
    with Killer(dataflow, task).at("launch", carry_out=True):
        assert task.finish().died
    task.store.is_down = False

    assert [task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


def test_a_passing_404_does_not_hide_the_job(dataflow, new_task):
    task = new_task(AT_ONCE)
    job = die_launching(dataflow, task)
    dataflow.fail("get", 404)

    assert task.run().value["jobId"] == job.id


@pytest.mark.parametrize("end", ["FAILED", "CANCELLED"])
def test_a_retry_launches_anew_after_a_bad_end(dataflow, new_task, name, end):
    task = new_task(Script.holds(end), AT_ONCE, job_name=name)
    die_launching(dataflow, task)

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == [end, "DONE"]


@pytest.mark.parametrize(
    ("stopping", "end", "expected"),
    [
        ("CANCELLING", "CANCELLED", ["CANCELLED", "DONE"]),
        ("CANCELLING", "DONE", ["DONE"]),
        ("DRAINING", "DRAINED", ["DRAINED", "DONE"]),
    ],
)
def test_a_retry_waits_out_a_stop(dataflow, new_task, name, stopping, end, expected):
    script = Script([Step(stopping, polls=4), end], streaming=stopping == "DRAINING")
    task = new_task(script, AT_ONCE, job_name=name)
    die_launching(dataflow, task)

    assert task.run().value["jobId"] == dataflow.jobs[-1].id
    assert states(dataflow) == expected
    assert all(ran_in_turn(*pair) for pair in itertools.pairwise(dataflow.jobs))


def test_a_cancel_by_a_person_is_not_undone_by_a_retry(dataflow, new_task):
    assert new_task(Script([Step("RUNNING", polls=2), "CANCELLED"])).run().is_final


def test_a_hook_in_a_retried_task_finds_each_of_its_jobs(dataflow):
    def launch_twice():
        arguments = {"job_name": "sales", "wait": True, "poll_interval": POLL}
        return [DataflowHook().launch_flex_template(TEMPLATE, **arguments)["jobId"] for _ in range(2)]

    dataflow.add_template(TEMPLATE, SOON)
    task = Task(PythonOperator, python_callable=launch_twice)
    with Killer(dataflow, task).at("launch", skip=1, carry_out=True):
        assert task.run().died

    assert task.run().value == [job.id for job in dataflow.jobs]
    task.clear()
    assert task.run().value == [job.id for job in dataflow.jobs[2:]]


# Clears, and runs that are made again


@pytest.mark.parametrize("again", [Task.clear, Task.make_run_again])
@pytest.mark.parametrize("is_retried", [False, True])
def test_running_a_finished_task_again_gives_a_new_job(dataflow, new_task, name, again, is_retried):
    task = new_task(AT_ONCE, job_name=name, retries=2)
    first = task.run().value["jobId"]
    again(task)
    if is_retried:
        task.writes_left = 0
        assert task.run().died

    assert [first, task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("state", ["QUEUED", "PENDING", "RUNNING"])
def test_a_clear_cancels_the_earlier_batch_job_first(dataflow, new_task, name, state, wait):
    script = Script([Step(state, polls=3), Step("RUNNING")], cancel=Stop(polls=2))
    task = new_task(script, AT_ONCE, job_name=name, wait=wait)
    die_launching(dataflow, task)
    task.clear()

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == ["CANCELLED", "DONE"]
    assert ran_in_turn(*dataflow.jobs)


def test_a_run_made_again_cancels_the_earlier_job_of_its_name(dataflow, new_task):
    task = new_task(Script.holds("RUNNING"), AT_ONCE, wait=False)
    task.run()
    task.make_run_again()

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == ["CANCELLED", "DONE"]


def test_a_job_that_outruns_the_cancel_is_not_passed_off_as_the_new_one(dataflow, new_task):
    task = new_task(Script.holds("RUNNING", cancel=Stop(polls=1, ends="DONE")), AT_ONCE, wait=False)
    task.run()
    task.clear()

    assert task.run().value["jobId"] == dataflow.jobs[1].id


@pytest.mark.parametrize("state", ["QUEUED", "RUNNING"])
def test_a_clear_leaves_a_streaming_job_running(dataflow, new_task, name, state):
    task = new_task(Script([Step(state, polls=3), Step("RUNNING")], streaming=True), job_name=name)
    job = die_launching(dataflow, task)
    task.clear()

    result = task.run()

    assert job.id in str(result.error) and "DataflowDeployStreamingJobOperator" in str(result.error)
    assert result.is_final
    assert dataflow.jobs == [job] and not dataflow.calls("stop")


# Other people's jobs


def test_a_name_that_another_job_holds_is_an_error(dataflow, new_task):
    other = dataflow.add_job("sales")
    task = new_task(AT_ONCE)

    for result in task.run(), task.run():
        assert isinstance(result.error, errors.NameTakenError) and other.id in str(result.error)
    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("stop")


def test_a_holder_that_is_not_listed_yet_is_waited_for(dataflow, new_task, deferrable):
    dataflow.settings.list_queued_jobs = False
    other = dataflow.add_job("sales", "QUEUED")
    dataflow.after("launch", lambda _: other.set_state("RUNNING"), skip=2)

    result = new_task(AT_ONCE).run()

    assert other.id in str(result.error)
    assert result.lines("does not list it yet") and bool(result.triggers) == deferrable
    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("stop")


@pytest.mark.parametrize("other_is", ["a mapped sibling", "in another deployment"])
@pytest.mark.parametrize("state", ["RUNNING", "DONE"])
def test_a_lookalike_task_neither_takes_up_nor_stops_the_job(dataflow, new_task, other_is, state):
    first = new_task(Script.holds(state), AT_ONCE, map_index=0, wait=False)
    other = new_task(map_index=int(other_is == "a mapped sibling"))
    if other_is == "a mapped sibling":
        other.run_started = first.run_started
    else:
        other.variables = {}
    job_id = first.run().value["jobId"]
    other.writes_left = 0
    assert other.run().died

    result = other.run()

    if state == "DONE":
        assert result.value["jobId"] == dataflow.jobs[1].id
    else:
        assert isinstance(result.error, errors.NameTakenError) and job_id in str(result.error)
    assert not dataflow.calls("stop")


def test_mapped_siblings_each_find_their_own_job(dataflow, new_task):
    siblings = [new_task(SOON, map_index=index, job_name=None) for index in range(3)]
    for task in siblings:
        task.run_started = siblings[0].run_started
        die_launching(dataflow, task)
        task.store.clear()

    assert [task.run().value["jobId"] for task in siblings] == [job.id for job in dataflow.jobs]


# The task is ended


@pytest.mark.parametrize("state", ["QUEUED", "PENDING", "RUNNING"])
def test_timeout_cancels_a_batch_job(dataflow, new_task, state):
    task = new_task(Script([Step(state, polls=4), Step("RUNNING")], cancel=Stop.never()), timeout=0.01)

    result = task.run()

    assert result.is_final and "is being cancelled" in str(result.error)
    assert states(dataflow) == ["CANCELLING"]


def test_timeout_leaves_a_job_that_turns_out_to_stream(dataflow, new_task):
    result = new_task(Script([Step("QUEUED", polls=4), Step("PENDING")], streaming=True), timeout=0.01).run()

    assert "streaming job, so it was left running" in str(result.error)
    assert not dataflow.calls("stop")


def test_timeout_leaves_a_job_that_never_gets_a_type(dataflow, new_task):
    result = new_task(Script.holds("QUEUED"), timeout=0.01).run()

    assert "was left running" in str(result.error)
    assert not dataflow.calls("stop")


def test_a_retry_does_not_restart_the_timeout(dataflow, new_task):
    task = new_task(Script.holds("RUNNING"), timeout=3600)
    job = die_launching(dataflow, task)
    job.created -= timedelta(hours=2)

    assert "ran out of its timeout" in str(task.run().error)


def end_the_wait(dataflow, task, state):
    """Airflow kills a launch that waits, and the task is in `state` by then."""
    if task.arguments["deferrable"]:
        task.start()
        task.kill_trigger(state)
        return task.this_try

    def terminate(_):
        task.signal_worker(state)
        task.is_dead = True
        dataflow.fail("*", 400, times=None)

    dataflow.after("get", terminate)
    result = task.run()
    dataflow.clear_faults()
    return result


@pytest.mark.parametrize("state", ["QUEUED", "PENDING", "RUNNING"])
def test_marking_the_task_failed_cancels_a_batch_job(dataflow, new_task, state):
    task = new_task(Script([Step(state, polls=3), Step("RUNNING")], cancel=Stop.never()))

    assert end_the_wait(dataflow, task, "failed").lines("is being cancelled")
    assert states(dataflow) == ["CANCELLING"]


def test_marking_the_task_failed_leaves_a_streaming_job(dataflow, new_task):
    task = new_task(Script([Step("QUEUED", polls=3), Step("PENDING")], streaming=True))

    assert end_the_wait(dataflow, task, "failed").lines("streaming job, so it was left running")
    assert not dataflow.calls("stop")


@pytest.mark.parametrize("why", ["marked successful", "evicted or failed over"])
def test_other_kills_leave_the_job_alone(dataflow, new_task, deferrable, why):
    state = "success" if why == "marked successful" else "deferred" if deferrable else "running"

    end_the_wait(dataflow, new_task(Script.holds("RUNNING")), state)

    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("stop")


@pytest.mark.parametrize("deferrable", [False])
def test_a_clear_on_the_worker_is_not_taken_for_a_retry(dataflow, new_task):
    task = new_task(Script.holds("RUNNING", cancel=Stop(polls=1, ends="DONE")), AT_ONCE)
    end_the_wait(dataflow, task, "restarting")

    assert task.run().value["jobId"] == dataflow.jobs[1].id


@pytest.mark.parametrize("deferrable", [True])
class TestWhileDeferred:
    @pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
    def test_execution_timeout_cancels_the_job_and_the_retry_launches_anew(self, dataflow, new_task, state):
        task = new_task(Script([Step(state, polls=4), Step("RUNNING")]), AT_ONCE)
        task.arguments["execution_timeout"] = timedelta(hours=1)

        run_out_the_clock(task.start())
        first = task.finish()
        del task.arguments["execution_timeout"]

        assert isinstance(first.error, AirflowTaskTimeout) and not first.is_final
        assert task.run().value["jobId"] == dataflow.jobs[1].id
        assert states(dataflow) == ["CANCELLED", "DONE"]

    def test_a_triggerer_restart_keeps_the_job_and_the_deadline(self, dataflow, new_task):
        task = new_task(Script.holds("RUNNING"), timeout=3600)
        [trigger] = task.start().triggers
        [job] = dataflow.jobs

        task.step(stop_when=lambda: len(dataflow.calls("get")) > 2)

        assert job.active and not dataflow.calls("stop")
        assert abs(parse_time(trigger["wait"]["deadline"]) - job.created - timedelta(hours=1)) < timedelta(seconds=1)
        job.set_state("DONE")
        assert task.finish().value["jobId"] == job.id

    def test_the_old_trigger_never_cancels_the_new_job(self, dataflow, new_task):
        old, new = new_task(Script.holds("RUNNING")), new_task(wait=False)
        old.start()
        new.run_started, new.try_number = old.run_started, 1
        new.clear()
        new.run()

        old.kill_trigger("failed")

        assert states(dataflow) == ["CANCELLED", "RUNNING"]

    def test_the_back_off_grows_from_poll_interval(self, dataflow, new_task):
        dataflow.settings.max_active_jobs = 0
        task = new_task(AT_ONCE, poll_interval=10)
        result = task.start()
        for seconds in 20, 40, 80, 160, 300, 300:
            event = {"outcome": {"status": "met"}, "progress": result.triggers[-1]["progress"]}
            before = now()
            task.work("resume", event=event)

            wakes = parse_time(result.triggers[-1]["wait"]["notBefore"])
            assert before + timedelta(seconds=seconds) <= wakes <= now() + timedelta(seconds=seconds * 1.25)


# Trouble while polling


@pytest.mark.parametrize(
    "fault",
    [{"status": 429}, {"status": 500}, {"status": 503}, {"reset": True}, {"status": 502, "html": True}],
    ids=str,
)
def test_a_wait_outlasts_an_outage(dataflow, new_task, fault):
    dataflow.fail("get", **fault, times=15)

    result = new_task(SOON).run()

    assert result.value["currentState"] == "JOB_STATE_DONE"
    assert result.lines("Dataflow answers again")


def test_a_wait_outlasts_a_passing_404(dataflow, new_task):
    dataflow.fail("get", 404, skip=1)

    assert new_task(SOON).run().value["currentState"] == "JOB_STATE_DONE"


def test_a_wait_outlasts_its_token(dataflow, new_task, monkeypatch):
    connection = dataflow.connection(keyfile_dict=dataflow.service_account_key())
    monkeypatch.setenv("AIRFLOW_CONN_DATAFLOW_DEFAULT", connection)
    dataflow.after("get", lambda _: dataflow.expire_tokens(), skip=1)

    assert new_task(SOON).run().value["currentState"] == "JOB_STATE_DONE"
    assert 401 in [request.status for request in dataflow.calls("get")]


def test_an_outage_lasts_until_the_timeout(dataflow, new_task):
    dataflow.fail("get", 503, times=None)

    result = new_task(SOON, timeout=0.05).run()

    assert "ran out of its timeout" in str(result.error) and "503" in str(result.error)


@pytest.mark.parametrize(("status", "reason"), [(403, "dataflow.jobs.get"), (404, "Check the project")])
def test_a_lasting_refusal_fails_the_try_and_leaves_the_job(dataflow, new_task, status, reason):
    task = new_task(SOON)
    dataflow.fail("get", status, times=None)

    assert reason in str(task.run().error)
    dataflow.clear_faults()
    assert [task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


# No room, and PAUSED


@pytest.mark.parametrize(
    ("setting", "status", "why"),
    [
        ("max_active_jobs", 400, "jobs-per-project"),
        ("max_active_jobs", 429, "jobs-per-project"),
        ("launches_per_minute", 429, "Job creation requests"),
    ],
)
def test_a_launch_waits_for_room(dataflow, new_task, deferrable, setting, status, why):
    dataflow.settings.quota_status = status
    setattr(dataflow.settings, setting, 0)
    dataflow.after("launch", lambda _: setattr(dataflow.settings, setting, None), skip=2)

    # `timeout` counts from when the job is accepted.
    result = new_task(AT_ONCE, timeout=0.01).run()

    assert [result.value["jobId"]] == [job.id for job in dataflow.jobs]
    assert len(result.lines(why)) == 3
    assert len(result.triggers) == (3 if deferrable else 0)


@pytest.mark.parametrize("paused", ["at the first look", "later", "before the retry"])
def test_a_paused_job_is_reported_once(dataflow, new_task, paused):
    running = [Step("RUNNING", polls=2)] if paused == "later" else []
    task = new_task(Script([*running, Step("PAUSED", polls=5), "DONE"]))
    if paused == "before the retry":
        die_launching(dataflow, task)

    result = task.run()

    assert result.value["currentState"] == "JOB_STATE_DONE"
    assert len(result.lines("needs a person")) == 1


# A launch that is cut short


@pytest.mark.parametrize("deferrable", [True])
@pytest.mark.parametrize("is_its_own", [True, False])
def test_marking_failed_after_a_lost_answer_cancels_only_its_own_job(dataflow, new_task, is_its_own):
    dataflow.fail("launch", reset=True, carry_out=is_its_own)
    task = new_task(Script.holds("RUNNING"))
    task.start()
    if not is_its_own:
        dataflow.add_job("sales", "RUNNING")

    task.kill_trigger("failed")

    assert len(dataflow.calls("stop")) == is_its_own


def test_a_try_that_airflow_has_given_up_on_sends_nothing(dataflow, new_task):
    def refuse(*_):
        raise refusal()

    task = new_task(AT_ONCE)
    task.store.set = refuse

    result = task.run()

    assert "nothing was sent" in str(result.error) and not result.is_final
    assert dataflow.requests == []


@pytest.mark.parametrize("deferrable", [True])
@pytest.mark.parametrize("failing_call", ["list", "launch"])
def test_marking_a_retry_failed_before_it_has_found_its_job_cancels_that_job(dataflow, new_task, failing_call):
    dataflow.settings.list_queued_jobs = False
    task = new_task(Script.holds("QUEUED"))
    job = die_launching(dataflow, task)
    dataflow.fail(failing_call, 503, times=None)
    task.start()
    dataflow.clear_faults()
    job.set_state("RUNNING")

    task.kill_trigger("failed")

    assert [request.job_id for request in dataflow.calls("stop")] == [job.id]


@pytest.mark.parametrize(("times", "error"), [(1, type(None)), (None, errors.PermissionDeniedError)])
def test_a_403_while_looking_for_the_job_fails_the_try_only_if_it_lasts(dataflow, new_task, times, error):
    dataflow.fail("launch", reset=True, carry_out=True)
    dataflow.fail("list", 403, times=times)

    assert isinstance(new_task(AT_ONCE).run().error, error)
    assert len(dataflow.jobs) == 1


@pytest.mark.parametrize("deferrable", [True])
def test_room_that_comes_after_the_execution_timeout_launches_nothing(dataflow, new_task):
    dataflow.settings.max_active_jobs = 0
    task = new_task(AT_ONCE, execution_timeout=timedelta(hours=1))
    run_out_the_clock(task.start())
    dataflow.settings.max_active_jobs = None

    assert isinstance(task.finish().error, AirflowTaskTimeout)
    assert dataflow.jobs == []


@pytest.mark.parametrize("deferrable", [True])
def test_an_execution_timeout_after_a_lost_answer_cancels_the_job_once_it_is_listed(dataflow, new_task):
    dataflow.settings.list_queued_jobs = False
    dataflow.fail("launch", reset=True, carry_out=True)
    task = new_task(Script.holds("QUEUED"), execution_timeout=timedelta(hours=1), poll_interval=0.1)
    run_out_the_clock(task.start())

    assert not task.step().is_over
    dataflow.jobs[0].set_state("RUNNING")

    assert isinstance(task.finish().error, AirflowTaskTimeout)
    assert (len(dataflow.calls("launch")), len(dataflow.calls("stop"))) == (1, 1)


def test_a_clear_finds_its_job_after_the_deployments_id_has_changed(dataflow, new_task, name):
    task = new_task(Script.holds("RUNNING"), job_name=name, wait=False)
    task.run()
    task.variables["dataflow_deployment_id"], task.run_started = "another", now()
    task.clear()

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert ran_in_turn(*dataflow.jobs)


@pytest.mark.parametrize("deferrable", [True])
def test_a_lasting_404_fails_a_retry_that_looks_for_its_job(dataflow, new_task):
    task = new_task(Script.holds("RUNNING"))
    die_launching(dataflow, task)
    dataflow.fail("get", 404, times=None)

    assert isinstance(task.run().error, errors.NotFoundError)
    assert len(dataflow.jobs) == 1
