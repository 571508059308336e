"""Job names and job ids."""

import functools
import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence

from dataflow_provider.core import places
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.job import JobChoice
from dataflow_provider.core.values import Unrendered, mapping, naming, shown, text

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
    found, project, region = (next(filter(None, map(value.get, keys)), None) for keys in _RESULT_KEYS)
    if not found:
        raise InvalidInputError("is a result with no jobId. Pass the output of a task that has one job.")
    with naming("['projectId']"):
        project = places.project_id(project) if project else ""
    with naming("['region']"):
        region = places.region(region) if region else ""
    return JobChoice(id=_plain_id(found), project_id=project, region=region, name=str(value.get("jobName") or ""))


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
