"""A plain HTTP client for the emulator's own tests. It owes nothing to the provider's."""

import ssl
import time

import httpx

TEMPLATE = "gs://shop/templates/sales.json"


class Api(httpx.Client):
    def __init__(self, dataflow, region="us-central1"):
        url = f"{dataflow.url}/v1b3/projects/example-project/locations/{region}"
        # An empty TLS context, since loading certificates would be most of each test's time.
        super().__init__(base_url=url, trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        self.dataflow = dataflow

    def flex(self, name="sales", validate=False, **fields):
        launch = {"jobName": name, "containerSpecGcsPath": TEMPLATE, **fields}
        return self.post("/flexTemplates:launch", json={"launchParameter": launch, "validateOnly": validate})

    def classic(self, name="sales", **fields):
        return self.post("/templates:launch", params={"gcsPath": TEMPLATE}, json={"jobName": name, **fields})

    def start(self, script, kind="flex", **fields):
        self.dataflow.add_template(TEMPLATE, script)
        return self.dataflow.job(getattr(self, kind)(**fields).raise_for_status().json()["job"]["id"])

    def read(self, job, part="", **query):
        return self.get(f"jobs/{job.id}{part}", params=query).raise_for_status().json()

    def stop(self, job, state="CANCELLED"):
        return self.put(f"jobs/{job.id}", json={"requestedState": f"JOB_STATE_{state}"})

    def pages(self, path, **query):
        while True:
            yield (page := self.get(path, params=query).raise_for_status().json())
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def names(self, path="jobs", **query):
        return [job["name"] for page in self.pages(path, **query) for job in page.get("jobs", [])]

    def texts(self, job, level="DEBUG", **query):
        pages = self.pages(f"jobs/{job.id}/messages", minimumImportance=f"JOB_MESSAGE_{level}", **query)
        return [message["messageText"] for page in pages for message in page.get("jobMessages", [])]

    def logs(self, job, also="", **fields):
        terms = f'resource.type="dataflow_step" AND resource.labels.job_id="{job.id}" {also}'
        body = {"resourceNames": ["projects/example-project"], "filter": terms, **fields}
        return self.post(f"{self.dataflow.url}/v2/entries:list", json=body)

    def committed(self, job):
        """Committed values, by output name or else metric name."""
        return {
            entry["name"]["context"].get("output_user_name", entry["name"]["name"]): entry.get(
                "scalar", entry.get("distribution")
            )
            for entry in self.read(job, "/metrics").get("metrics", [])
            if "tentative" not in entry["name"]["context"]
        }


def refusal(response):
    error = response.json()["error"]
    assert error["code"] == response.status_code
    return f"{error['code']} {error['status']} {error['message']}"


def states(job):
    return [state and state.removeprefix("JOB_STATE_") for state, _ in job.history]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return result


def ended(job):
    wait_until(lambda: not job.active)
    return job
