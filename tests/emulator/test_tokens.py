import time

import pytest
from google.auth import crypt, jwt

from tests.emulator.discovery import problems
from tests.emulator.support import refusal


@pytest.fixture
def key(dataflow):
    dataflow.settings.require_token = True
    return dataflow.service_account_key()


def ask_for_token(api, key):
    now = int(time.time())
    claims = {"iss": key["client_email"], "iat": now, "exp": now + 3600}
    assertion = jwt.encode(crypt.RSASigner.from_service_account_info(key), claims).decode()
    form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
    return api.post(key["token_uri"], data=form)


def sign_in(api, key):
    api.headers["authorization"] = f"Bearer {ask_for_token(api, key).json()['access_token']}"


def test_only_a_live_token_of_its_own_passes(dataflow, api, key):
    assert "missing required authentication" in refusal(api.get("jobs"))
    assert api.get("jobs", headers={"authorization": "Bearer made-up"}).status_code == 401
    sign_in(api, key)
    assert api.get("jobs").status_code == 200
    assert dataflow.requests[-1].identity == key["client_email"]
    dataflow.expire_tokens()
    assert api.get("jobs").status_code == 401
    sign_in(api, key)
    assert api.get("jobs").status_code == 200


def test_a_revoked_or_mismatched_key_gets_no_token(dataflow, api, key):
    mismatched = key | {"private_key": dataflow.service_account_key()["private_key"]}
    assert ask_for_token(api, mismatched).json()["error"] == "invalid_grant"
    dataflow.revoke_key(key)
    assert ask_for_token(api, key).json()["error"] == "invalid_grant"


def test_impersonation_changes_the_identity(dataflow, api, key):
    target = "runner@example-project.iam.gserviceaccount.com"
    sign_in(api, key)
    url = f"{dataflow.url}/v1/projects/-/serviceAccounts/{target}:generateAccessToken"
    token = api.post(url, json={"scope": ["cloud-platform"], "lifetime": "3600s"}).json()["accessToken"]
    api.get("jobs", headers={"authorization": f"Bearer {token}"})
    assert [(request.call, request.identity) for request in dataflow.requests] == [
        ("token", key["client_email"]),
        ("impersonate", key["client_email"]),
        ("list", target),
    ]
    assert problems(dataflow.requests) == []
