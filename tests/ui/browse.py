"""Airflow's web UI in a real browser: `make test-ui`. Screenshots go to build/screenshots."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from dataflow_provider.demo import examples
from dataflow_provider.demo.rest import DagRun
from dataflow_provider.demo.stack import USER, AirflowStack
from dataflow_provider.emulator import Script

SCREENSHOTS = Path(__file__).parents[2] / "build" / "screenshots"
# The browser's own calls home get no address.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=60_000)


@pytest.fixture
def airflow():
    with AirflowStack(examples.DAGS_FOLDER, env={"AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False"}) as stack:
        yield stack


@pytest.fixture
def page(airflow):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium, on Debian with `apt-get install chromium`."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[OFFLINE])
        page = browser.new_page(locale="en-US", viewport={"width": 1400, "height": 900}, base_url=airflow.url)
        page.set_default_timeout(60_000)
        page.goto("/")
        page.locator("input[name=username]").fill(USER)
        page.locator("input[name=password]").fill(airflow.password)
        page.locator("button[type=submit]").click()
        expect(page.get_by_role("link", name="Dags").first).to_be_visible()
        yield page
        shoot(page, "last")
        browser.close()


def shoot(page, name):
    page.screenshot(path=SCREENSHOTS / f"{name}.png", animations="disabled")


def field(page, name):
    return page.locator(f"[name=element_{name}]")


def test_from_the_connection_form_to_the_console_link(airflow, page, dataflow):
    dataflow.settings.require_token = True
    dataflow.add_template("gs://shop/templates/sales.json", Script.holds("RUNNING"))
    key = dataflow.service_account_key()

    add_connection(page, region="us-central1", endpoint=dataflow.url, keyfile_dict=json.dumps(key, indent=2))
    with page.expect_response(lambda answer: "/connections/" in answer.url and "test" in answer.url) as tested:
        page.get_by_role("button", name="Test Connection").click()
    assert tested.value.json().get("status") is True, tested.value.text()
    expect(page.get_by_text("Jobs can be listed in project example-project")).to_be_visible()
    shoot(page, "tested")
    assert [call.identity for call in dataflow.calls("list")] == [key["client_email"]]

    page.get_by_role("button", name="Edit Connection").click()
    open_extra_fields(page)
    expect(field(page, "region")).to_have_value("us-central1")
    expect(field(page, "keyfile_dict")).to_have_value("***")
    assert key["private_key"].splitlines()[1] not in page.content()
    shoot(page, "reopened")

    run_id = trigger(page, airflow, "nightly_sales")
    page.goto(f"/dags/nightly_sales/runs/{run_id}/tasks/wait/details")
    expect(page.get_by_text("Deferred", exact=True).first).to_be_visible()
    [job] = dataflow.jobs
    url = f"https://console.cloud.google.com/dataflow/jobs/us-central1/{job.id}?project=example-project"
    expect(page.get_by_role("link", name="Dataflow job")).to_have_attribute("href", url)
    shoot(page, "deferred")


def add_connection(page, **fields):
    page.goto("/connections")
    page.get_by_role("button", name="Add Connection").click()
    page.locator("input[name=connection_id]").fill("dataflow_default")
    page.get_by_role("dialog").get_by_role("combobox").first.fill("Dataflow")
    page.get_by_role("option", name="Dataflow").first.click()
    page.get_by_placeholder("Enter 0").fill("0")
    shoot(page, "standard-fields")
    open_extra_fields(page)
    for name, value in fields.items():
        field(page, name).fill(value)
    shoot(page, "form")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def open_extra_fields(page):
    section = page.get_by_role("button", name="Extra Fields", exact=True)
    if section.get_attribute("aria-expanded") != "true":
        section.click()


def trigger(page, airflow, dag_id):
    """Returns the run's id, once its sensor is deferred."""
    airflow.wait_for(lambda: dag_id in airflow.api.dag_ids(), "the example to be parsed")
    page.goto(f"/dags/{dag_id}")
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Trigger").last.click()
    [run] = airflow.wait_for(lambda: airflow.api.call("GET", f"/dags/{dag_id}/dagRuns")["dag_runs"], "the run")
    wait = DagRun(airflow.api, dag_id, run["dag_run_id"]).task("wait")
    airflow.wait_for(lambda: wait.state() == "deferred", "the sensor to defer")
    return run["dag_run_id"]
