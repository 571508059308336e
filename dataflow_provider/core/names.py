"""What names a job: its project, its region, its name and its id."""

import functools
import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence

from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.job import JobChoice
from dataflow_provider.core.values import Unrendered, mapping, naming, shown, suggestion, text

_JOB_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
_NAME_RULE = (
    "a job's name holds only lower-case letters, digits and hyphens, starts with a letter "
    "and ends with a letter or digit"
)
OWN_NAMES = (
    "Mapped siblings need their own names, as only one job of a name can be active. Map job_name too, "
    "end it with -{{ ti.map_index }}, or leave it out."
)
_LONGEST_NAME = 1024
_LONGEST_DERIVED_NAME = 63
# Ours first, then those in the results of the Google and Beam providers.
_RESULT_KEYS = (("jobId", "id", "job_id", "dataflow_job_id"), ("projectId", "project_id"), ("region", "location"))


def digest(*parts: object, length: int = 20) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:length]


# A deploy asks for the same one at several of its steps.
@functools.lru_cache(maxsize=4)
def slow_digest(text: str, *, salt: str) -> str:
    """A digest of what can hold secrets. It is slow to compute, so that they cannot be guessed from it."""
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**13, r=8, p=1, dklen=16).hex()


def job_name(value: object) -> str:
    """Read a literal name for a new job. It is used as given, so it must follow Dataflow's rule."""
    name = text(value)
    if len(name) > _LONGEST_NAME:
        raise InvalidInputError(f"has {len(name)} characters. Dataflow allows {_LONGEST_NAME}.")
    if not _JOB_NAME.fullmatch(name):
        raise InvalidInputError(f"is {shown(name)}, but {_NAME_RULE}. Try {shown(_fit(name, _LONGEST_NAME))}.")
    return name


def any_job_name(value: object) -> str:
    """The name of a job to look up. Jobs exist whose names break today's rule, such as orders_stream."""
    name = text(str(value) if type(value) is int else value)
    if not any(character.isalnum() for character in name):
        raise InvalidInputError(f"is {shown(name)}, which has no letter or digit to make a name of.")
    return name if len(name) <= _LONGEST_NAME else _fit(name, _LONGEST_NAME)


def could_be_a_name(job_id: str) -> bool:
    return bool(_JOB_NAME.fullmatch(job_id))


def check_name_template(template: str, placeholder: re.Pattern[str]) -> None:
    if not _JOB_NAME.fullmatch(placeholder.sub("x", template.strip())):
        raise InvalidInputError(f"is {shown(template)}, but {_NAME_RULE}. Only placeholders are made to fit.")


def fitted_job_name(value: object) -> str:
    """Make a rendered or mapped name follow Dataflow's rule."""
    return _fit(any_job_name(value), _LONGEST_NAME)


def derived_job_name(dag_id: str, task_id: str, run_id: str, map_index: int, iteration: int = 0) -> str:
    in_loop = [iteration] if iteration else []
    numbers = "".join(f"-{number}" for number in (*in_loop, map_index) if number >= 0)
    ending = f"{numbers}-{digest(dag_id, task_id, run_id, map_index, *in_loop, length=8)}"
    day = f"-{found[0]}" if (found := re.search(r"\d{4}-\d\d-\d\d", run_id, re.ASCII)) else ""
    room = _LONGEST_DERIVED_NAME - len(day) - len(ending)
    return _fit(f"{dag_id}-{task_id}", _LONGEST_NAME)[:room].rstrip("-") + day + ending


def _fit(name: str, limit: int) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name).lower() if not unicodedata.combining(c))
    fitted = re.sub(r"[^-a-z0-9]+", "-", plain).strip("-")
    if not fitted[:1].isalpha():
        fitted = f"job-{fitted}".rstrip("-")
    if plain.isascii() and len(fitted) <= limit:
        return fitted
    # Letters were dropped. Without a digest, "orders-東京" would name the job "orders".
    return f"{fitted[: limit - 9].rstrip('-')}-{digest(name, length=8)}"


def job_id(value: object) -> JobChoice:
    """An id, or the result of a task that had a job."""
    if isinstance(value, str) and value.lstrip().startswith('{"'):
        value = mapping(value)
    if not isinstance(value, Mapping):
        return JobChoice(id=_plain_id(value))
    if any(isinstance(item, Unrendered) for item in value.values()):
        return JobChoice()
    found, project, location = (next(filter(None, map(value.get, keys)), None) for keys in _RESULT_KEYS)
    if not found:
        raise InvalidInputError("is a result with no jobId. Pass the output of a task that has one job.")
    with naming("['projectId']"):
        project = project_id(project) if project else ""
    with naming("['region']"):
        location = region(location) if location else ""
    return JobChoice(id=_plain_id(found), project_id=project, region=location, name=str(value.get("jobName") or ""))


def _plain_id(value: object) -> str:
    if hasattr(value, "task_id"):
        raise InvalidInputError("is a task. Give its result, as in job_id=launch.output.")
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        raise InvalidInputError(
            "is a list, as the output of a mapped task or of a loop's task is. For each job, map this task or move it "
            """into the loop. For the last, give "{{ ti.xcom_pull('TASK_ID')[-1] | tojson }}"."""
        )
    found = text(value)
    if url := re.search(r"/dataflow/jobs/[^/]+/([\w-]+)", found):
        raise InvalidInputError(f"is a console address. Give only the id, {url[1]}.")
    if not re.fullmatch(r"\w[\w.-]{0,199}", found, re.ASCII):
        raise InvalidInputError(
            f"is {shown(found)}. Give an id like 2026-01-31_00_00_00-123456789, or a launch task's output."
        )
    return found


_NUMBERS = {
    "africa": {"south": [1]},
    "asia": {"east": [1, 2], "northeast": [1, 2, 3], "south": [1, 2], "southeast": [1, 2]},
    "australia": {"southeast": [1, 2]},
    "europe": {"central": [2], "north": [1, 2], "southwest": [1], "west": [1, 2, 3, 4, 6, 8, 9, 10, 12]},
    "me": {"central": [1, 2], "west": [1]},
    "northamerica": {"northeast": [1, 2], "south": [1]},
    "southamerica": {"east": [1], "west": [1]},
    "us": {"central": [1], "east": [1, 4, 5], "south": [1], "west": [1, 2, 3, 4]},
}
_KNOWN = [f"{area}-{side}{n}" for area, sides in _NUMBERS.items() for side, ns in sides.items() for n in ns]
_OTHER_CLOUDS_AREAS = {
    "af": "africa",
    "ap": "asia",
    "au": "australia",
    "ca": "northamerica",
    "eu": "europe",
    "na": "northamerica",
    "sa": "southamerica",
}
_COMPASS = r"central|(north|south)?(east|west)?"
_REGION = r"([a-z]+)-([a-z]+)([1-9]\d?)"


def region(value: object) -> str:
    """Dataflow serves a made-up region as us-central1, so typos are caught here."""
    name = text(value).lower()
    if zone := re.fullmatch(r"([a-z]+-[a-z]+\d+)-?[a-z]", name):
        raise InvalidInputError(f"is the zone {name}. Give its region, {zone[1]}.")
    parts = re.fullmatch(_REGION, name)
    if parts and _follows_the_pattern(parts[1], parts[2], int(parts[3])):
        return name
    area, _, rest = name.partition("-")
    is_misnamed = area in _OTHER_CLOUDS_AREAS
    spelt_out = f"{_OTHER_CLOUDS_AREAS[area]}-{rest}" if is_misnamed else name
    near = suggestion(spelt_out, _KNOWN, cutoff=0.85 if parts and not is_misnamed else 0.6)
    if near or is_misnamed or not parts:
        raise InvalidInputError(f"is {shown(name)}, which is not a region like us-central1.{near}")
    return name


def is_region(value: object) -> bool:
    """BigQuery's locations "US" and "EU" are not."""
    return bool(re.fullmatch(_REGION, str(value).strip().lower()))


def _follows_the_pattern(area: str, side: str, number: int) -> bool:
    """Whether Google could name its next region so. us-central2 could be one; us-central11 is a slip."""
    if area not in _NUMBERS or not re.fullmatch(_COMPASS, side):
        return False
    return number <= max(_NUMBERS[area].get(side, [0])) + 5


def project_id(value: object) -> str:
    name = text(str(value) if type(value) is int else value)
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.:]{0,99}", name):
        raise InvalidInputError(
            "must be a project's id, such as my-project-123, not its display name or a URL. "
            "The console shows the id on the project's dashboard."
        )
    return name
