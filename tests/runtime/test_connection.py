"""The connection's rules, as its test and its first use apply them."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow.providers.common.compat.sdk import DAG, BaseHook

from dataflow_provider.api.auth import TokenSource
from dataflow_provider.api.settings import Settings, read_settings
from dataflow_provider.core import errors
from dataflow_provider.emulator import Script, Step
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.operators import DataflowGetJobOperator, DataflowLaunchFlexTemplateOperator
from dataflow_provider.runtime.connections import load_settings_async
from tests.emulator.discovery import problems
from tests.support.triggerer import cancelled_after
from tests.support.versions import AIRFLOW

pytestmark = pytest.mark.airflow

VARIABLE = "AIRFLOW_CONN_DATAFLOW_DEFAULT"
RELAY, TARGET = (f"{name}@example-project.iam.gserviceaccount.com" for name in ("relay", "target"))
SECRET = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
FAKE_KEY = {
    "type": "service_account",
    "private_key": f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n",
    "client_email": RELAY,
    "token_uri": "http://127.0.0.1/token",
}


@pytest.fixture
def connect(dataflow, monkeypatch):
    def connect(**extra):
        monkeypatch.setenv(VARIABLE, dataflow.connection(**extra))
        return DataflowHook()

    return connect


@pytest.fixture
def key(dataflow):
    dataflow.settings.require_token = True
    return dataflow.service_account_key()


def refusal(hook, kind=errors.ConnectionSetupError):
    """What the test says, having checked that the first use says the same."""
    passed, message = hook.test_connection()
    with pytest.raises(kind) as raised:
        hook.list_jobs()
    assert (passed, message) == (False, str(raised.value))
    return message


def test_an_empty_project_passes_with_one_small_call_and_no_credentials(dataflow):
    passed, message = DataflowHook().test_connection()

    assert passed
    assert "example-project" in message
    [request] = dataflow.requests
    assert (request.call, request.query["pageSize"]) == ("list", "1")
    assert "authorization" not in request.headers


def test_airflow_reaches_the_test_through_the_connection(dataflow):
    assert BaseHook.get_connection("dataflow_default").get_hook().test_connection()[0]


@pytest.mark.parametrize(
    "paste",
    [
        dict,
        json.dumps,
        lambda key: "\ufeff \r\n" + json.dumps(key, indent=2).replace("\n", "\r\n") + "\r\n\t ",
    ],
    ids=["object", "text", "bom-crlf-blanks"],
)
def test_a_pasted_key_signs_in_and_names_the_project(dataflow, connect, key, paste):
    assert connect(keyfile_dict=paste(key), project_id=None).test_connection()[0]

    [listing] = dataflow.calls("list")
    assert (listing.identity, listing.project) == (key["client_email"], key["project_id"])


def test_fields_that_the_form_saved_empty_are_unset(connect):
    assert connect(keyfile_dict="", impersonation_chain=" ", request_timeout="").test_connection()[0]


@pytest.mark.parametrize(
    ("field", "value", "fix"),
    [
        (
            "keyfile_dict",
            "https://console.cloud.google.com/iam-admin/serviceaccounts",
            "paste the whole file",
        ),
        ("keyfile_dict", json.dumps(FAKE_KEY)[:110], "line 1, column"),
        ("keyfile_dict", FAKE_KEY["private_key"], "paste the whole file"),
        ("keyfile_dict", "/keys/airflow.json", "file's name"),
        (
            "keyfile_dict",
            {"type": "authorized_user", "refresh_token": SECRET},
            "GOOGLE_APPLICATION_CREDENTIALS",
        ),
        ("keyfile_dict", FAKE_KEY | {"client_email": None}, "client_email"),
        ("keyfile_dict", FAKE_KEY | {"token_uri": "ftp://127.0.0.1/token"}, "token_uri"),
        ("region", "us-central1-a", "Give its region, us-central1"),
        ("region", "us-centrall", "us-central1"),
        ("region", "europe-wets1", "europe-west1"),
        ("region", "uscentral1", "us-central1"),
        ("region", None, "no default"),
        ("region", json.dumps(FAKE_KEY), "goes in keyfile_dict"),
        ("project_id", None, "Set project_id"),
        ("project_id", "My Project", "display name"),
        ("impersonation_chain", "deployer", "e-mail"),
        ("endpoint", "127.0.0.1:8080", "https://"),
        ("request_timeout", 0, "1 to 3600"),
        ("request_timeout", "3601", "1 to 3600"),
        ("request_timeout", "soon", "seconds"),
        ("regoin", "us-east1", "Did you mean region"),
        ("private_key", FAKE_KEY["private_key"], "goes in keyfile_dict"),
    ],
)
def test_a_wrong_field_is_named_with_its_fix_before_any_call(dataflow, connect, field, value, fix):
    message = refusal(connect(**{field: value}))

    assert field in message
    assert fix in message
    assert SECRET.lower() not in message.lower()
    assert dataflow.requests == []


def test_plain_http_is_for_loopback_only():
    with pytest.raises(errors.InvalidInputError, match="endpoint must use https"):
        read_settings({"endpoint": "http://dataflow.invalid"})


def test_a_damaged_private_key_is_named_but_not_shown(connect, key):
    message = refusal(connect(keyfile_dict=key | {"private_key": FAKE_KEY["private_key"]}), errors.CredentialsError)

    assert "keyfile_dict is damaged" in message
    assert SECRET not in message


def test_a_missing_connection_is_named(airflow_database):
    assert "no connection 'elsewhere'" in refusal(DataflowHook("elsewhere"))


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        ({"conn_type": "http"}, "must be dataflow"),
        ({"password": SECRET}, "keyfile_dict"),
        ({"extra": "{'region': 'us-east1'}"}, "that of its extra" if AIRFLOW == (3, 1) else "extra is not valid JSON"),
    ],
)
def test_no_setting_is_ignored(dataflow, monkeypatch, change, fix):
    monkeypatch.setenv(VARIABLE, json.dumps(json.loads(dataflow.connection()) | change))

    assert fix in refusal(DataflowHook())


def test_arguments_override_the_connection(dataflow):
    DataflowHook(project_id="other-project", region="europe-west1").list_jobs()

    assert [(request.project, request.region) for request in dataflow.requests] == [("other-project", "europe-west1")]


def test_a_new_region_is_let_through_but_a_job_from_another_is_never_stopped(dataflow, connect):
    hook = connect(region="europe-west15")
    assert hook.test_connection()[0]
    job = dataflow.add_job("sales")

    with pytest.raises(errors.WrongRegionError, match="in us-central1, not in europe-west15"):
        hook.stop_job(job.id, requested_state="cancelled")
    assert dataflow.calls("stop") == []


@pytest.mark.parametrize("chain", [[RELAY, TARGET], f"{RELAY}, {TARGET}"])
def test_calls_are_made_as_the_last_account_of_the_chain(dataflow, connect, key, chain):
    assert connect(keyfile_dict=key, impersonation_chain=chain).test_connection()[0]

    [impersonation] = dataflow.calls("impersonate")
    assert impersonation.body["delegates"] == [f"projects/-/serviceAccounts/{RELAY}"]
    assert dataflow.calls("list")[0].identity == TARGET
    assert problems(dataflow.requests) == []


def test_a_refused_impersonation_names_the_role(dataflow, connect, key):
    dataflow.fail("impersonate", 403, times=None)

    message = refusal(connect(keyfile_dict=key, impersonation_chain=TARGET), errors.CredentialsError)

    assert "roles/iam.serviceAccountTokenCreator" in message
    assert "ya29" not in message


def test_a_revoked_key_is_explained(dataflow, connect, key):
    dataflow.revoke_key(key)

    assert "still exist" in refusal(connect(keyfile_dict=key), errors.CredentialsError)


def test_an_outage_of_the_token_service_is_sat_out(dataflow, connect, key):
    dataflow.fail("token", 502, html=True)

    assert connect(keyfile_dict=key).list_jobs()["jobs"] == []


# A loopback endpoint turns the search for default credentials off, so these two ask for the token alone.
def test_default_credentials_are_used_when_there_is_no_key(dataflow, key, tmp_path, monkeypatch):
    (tmp_path / "key.json").write_text(json.dumps(key))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))

    headers = asyncio.run(TokenSource(Settings()).headers())

    [request] = dataflow.requests
    assert headers["authorization"] == f"Bearer {request.answer['access_token']}"


def test_without_any_credentials_both_ways_are_offered(tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))

    with pytest.raises(errors.CredentialsError, match=r"keyfile_dict.*Application Default Credentials"):
        asyncio.run(TokenSource(Settings()).headers())


def test_a_token_is_kept_until_it_is_refused(dataflow, connect, key):
    hook = connect(keyfile_dict=key)
    hook.list_jobs()
    hook.list_jobs()
    dataflow.expire_tokens()
    hook.list_jobs()

    assert [request.call for request in dataflow.requests] == [
        "token",
        "list",
        "list",
        "list",
        "token",
        "list",
    ]


def test_many_threads_share_one_hook_and_one_refresh(dataflow, connect, key):
    hook = connect(keyfile_dict=key)
    hook.list_jobs()
    dataflow.expire_tokens()

    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(lambda _: hook.list_jobs()["jobCount"], range(24)))

    assert counts == [0] * 24
    assert len(dataflow.calls("token")) == 2
    assert len([request for request in dataflow.calls("list") if request.status != 401]) == 25


@pytest.mark.slow
def test_no_key_token_or_parameter_value_is_logged_or_stored(dataflow, connect, key, run_dag):
    connect(keyfile_dict=json.dumps(key))
    dataflow.add_template("gs://shop/t", Script([Step("RUNNING", polls=2), "DONE"]))
    dataflow.fail("get", 401, times=None, job="refused")
    with DAG("secrets") as dag:
        DataflowLaunchFlexTemplateOperator(
            task_id="launch",
            template_spec_path="gs://shop/t",
            parameters={"dsn": SECRET},
            wait=True,
            poll_interval=0.01,
        )
        DataflowGetJobOperator(task_id="get", job_id="refused")

    run = run_dag(dag)

    assert run["launch"].value["currentState"] == "JOB_STATE_DONE"
    assert run["launch"].deferrals
    assert isinstance(run["get"].error, errors.CredentialsError)
    everything = repr(run) + repr(dataflow.jobs[0].labels)
    secrets = [SECRET, "ya29", key["private_key_id"], *key["private_key"].splitlines()[1:-2]]
    assert [secret for secret in secrets if secret in everything] == []


@pytest.mark.parametrize("awaits", [0, 1])
def test_a_cancel_while_a_trigger_reads_the_connection_keeps_its_message(dataflow, awaits):
    """Since 3.3, Airflow calls `on_kill` only if it gets its own message back."""

    async def message():
        try:
            await cancelled_after(awaits, load_settings_async("dataflow_default", ()), "ended")
        except asyncio.CancelledError as error:
            return error.args

    assert asyncio.run(message()) == ("ended",)
