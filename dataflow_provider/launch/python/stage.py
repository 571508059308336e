"""The task's side of staging: hand the file to `wrapper.py` in a subprocess, and read its report."""

import hashlib
import json
import posixpath
import re
import tempfile
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from dataflow_provider.api.settings import is_loopback
from dataflow_provider.core.errors import InvalidInputError, StagingError
from dataflow_provider.core.failure import Failure
from dataflow_provider.core.masking import without_values
from dataflow_provider.core.names import digest, fitted_job_name, slow_digest
from dataflow_provider.core.record import Json
from dataflow_provider.core.text import one_line, without_middle
from dataflow_provider.core.times import now
from dataflow_provider.launch import beam_options
from dataflow_provider.launch.environment import LABELS, PIPELINE_OPTIONS
from dataflow_provider.launch.files import Folder
from dataflow_provider.launch.python.interpreter import BuildFailed, interpreter_for
from dataflow_provider.launch.python.local_files import (
    FILE_OPTIONS,
    WHEEL,
    file_options,
    name_in,
    read_sources,
    wheel_of,
)
from dataflow_provider.launch.python.process import Ended, run_process
from dataflow_provider.launch.request import LaunchRequest, check_option
from dataflow_provider.launch.sources import PythonFile
from dataflow_provider.runtime.stored import Staged
from dataflow_provider.runtime.task_run import TaskRun

# It binds no name in `__main__`, whose globals Beam can upload.
_RUN_WRAPPER = "__import__('runpy').run_path(__import__('sys').argv[1], run_name='dataflow_staging')['main']()"
_WRAPPER = Path(__file__).with_name("wrapper.py")
_GET_BEAM = (
    'Give requirements=["apache-beam[gcp]"], name an interpreter that has it in python, or run '
    '`pip install "apache-beam[gcp]"` on workers.'
)
_LONGEST_ERROR = 4000


def identity_of(run: TaskRun, source: PythonFile) -> str:
    read_sources(folder := Folder(run, source.path), source.pipeline_options)
    return _identity(folder, source)


def _identity(folder: Folder, source: PythonFile) -> str:
    """A digest of the files, the requirements and the options. It does not depend on where the folder is."""
    files = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(folder.files.items())}
    options = sorted(item for item in source.pipeline_options.items() if item[0] not in FILE_OPTIONS)
    named = sorted(source.pipeline_options.keys() & FILE_OPTIONS)
    # Options can be secrets, and this is stored.
    return slow_digest(json.dumps(options), salt=digest(files, named, source.python, source.requirements))


def stage(run: TaskRun, source: PythonFile, request: LaunchRequest, labels: Mapping[str, str]) -> Staged:
    """Stage the file as a new classic template. No job is made."""
    folder = Folder(run, source.path)
    modules = read_sources(folder, source.pipeline_options)
    secrets = {value: key for key, value in request.options.items() if not value.startswith("gs://")}

    def hide(text: str) -> str:
        return run.mask(without_values(secrets, text))

    try:
        python = interpreter_for(run, source)
    except BuildFailed as failed:
        _fail("The requirements could not be installed.", failed.ended, {}, hide, source)
    headers = run.call(lambda client: client.transport.new_credentials())
    token = headers.get("authorization", "").removeprefix("Bearer ")
    secrets |= {token: "the access token"}

    name = fitted_job_name(request.job_name)
    template = f"{request.environment['tempLocation'].rstrip('/')}/templates/{name[:63]}-{uuid.uuid4().hex}"
    is_emulated = bool(run.endpoint and is_loopback(run.endpoint))
    run.log.info("Staging %s with %s.", source.path, python)
    with tempfile.TemporaryDirectory(prefix="dataflow-staging-") as scratch:
        main, options = _on_disk(folder, source.pipeline_options, Path(scratch))
        if modules:
            Path(scratch, WHEEL).write_bytes(wheel_of({each: folder.files[each] for each in modules}))
        settings = {"project": run.place.project_id, "region": run.place.region, "job_name": name}
        settings |= beam_options.options_of(request.environment)
        flags = ["--runner=DataflowRunner", *beam_options.as_flags(settings), *beam_options.as_flags(options)]
        flags += (f"--{entry.lstrip('-')}" for entry in request.environment.get(PIPELINE_OPTIONS, []))
        order = {
            "file": str(main),
            "arguments": [f"--{key.lstrip('-')}={value}" for key, value in request.parameters.items()],
            "flags": flags,
            "own_flags": beam_options.as_flags(options),
            "turned_off": [name for name, value in options.items() if value is False],
            "labels": {**request.environment.get(LABELS, {}), **labels},
            "template": template,
            "wheel": str(Path(scratch, WHEEL)) if modules else None,
            "token": token,
            "quota_project": headers.get("x-goog-user-project"),
            "is_emulated": is_emulated,
            "reported_options": [*beam_options.OPTIONS.values(), "use_public_ips", "flexrs_goal"],
            "report": str(report_file := Path(scratch, "report.json")),
        }
        variables = {"TMPDIR": scratch, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
        variables |= {"STORAGE_EMULATOR_HOST": str(run.endpoint), "NO_GCE_CHECK": "true"} if is_emulated else {}
        command, began = [python, "-c", _RUN_WRAPPER, str(_WRAPPER)], now()
        ended = run_process(
            run,
            command,
            source.time_limit,
            given=json.dumps(order).encode(),
            folder=str(main.parent),
            variables=variables,
        )
        report = json.loads(report_file.read_bytes()) if report_file.exists() else {}

    if ended.output.strip():
        run.log.info("The file's output:\n%s", hide(ended.output.rstrip()))
    if "options" not in report:
        _fail(f"{source.path} could not be staged, so nothing was launched.", ended, report, hide, source)
    run.log.info("Staged it in %.1f s, with Beam %s, as %s.", (now() - began).total_seconds(), report["beam"], template)
    return _staged(run, report, template, _identity(folder, source))


def _on_disk(folder: Folder, options: Json, scratch: Path) -> tuple[Path, Json]:
    """The main file, and the options with a local path for each file. What is in Cloud Storage is copied here."""

    def local(name: str) -> Path:
        path = folder.path_of(name)
        return scratch / "gs" / posixpath.normpath(path[4:]).lstrip("/") if path.startswith("gs://") else Path(path)

    for name, content in folder.files.items():
        if folder.path_of(name).startswith("gs://"):
            local(name).parent.mkdir(parents=True, exist_ok=True)
            local(name).write_bytes(content)
    named = file_options(options).items()
    files = {option: [str(local(name_in(folder, path))) for path in paths] for option, paths in named}
    return local(folder.main), options | files


def _staged(run: TaskRun, report: Json, template: str, identity: str) -> Staged:
    check_option("The file", "experiments", " ".join(report["experiments"]))
    if report["overridden"]:
        run.log.warning("The task's settings take the place of the file's own: %s.", ", ".join(report["overridden"]))
    if report["unpacked"]:
        run.log.warning(
            "These modules are neither installed nor beside the file, so they are not sent to Dataflow's workers: %s. "
            "If the pipeline's steps use them, move them beside the file, or give setup_file.",
            ", ".join(report["unpacked"]),
        )
    if report["has_code_after"]:
        run.log.info("The code after the pipeline only waits, logs and prints. It was not run.")
    return Staged(
        template=template,
        try_number=run.this_try.try_number,
        reschedules=run.this_try.reschedules,
        identity=identity,
        is_streaming=report["is_streaming"],
        is_flexrs=bool(report["options"].get("flexrs_goal")),
        environment=beam_options.environment_of(report["options"]),
    )


def _fail(reason: str, ended: Ended, report: Json, hide: Callable[[str], str], source: PythonFile) -> NoReturn:
    if refusal := report.get("refusal"):
        raise InvalidInputError(f"{reason} {hide(refusal)}")
    lines = ended.output.strip().splitlines() or ["It wrote nothing."]
    last = next((line for line in reversed(lines) if re.search(r"error\b", line, re.IGNORECASE)), lines[-1])
    cause, hint = report.get("cause") or f"It exited with status {ended.status}: {last}", ""
    if ended.status is None:
        cause = f"It ran out of its staging_timeout ({source.time_limit}). Its last line: {lines[-1]}"
        hint = "Beam retries a denied upload for minutes. Check the rights on temp_location, or raise staging_timeout."
    elif report.get("lacks_beam"):
        hint = f"The interpreter has no Apache Beam with its gcp extra. {_GET_BEAM}"
    elif "unrecognized arguments" in cause:
        hint = "The file also gets Beam's options as arguments. Have it use parse_known_args, not parse_args."
    elif cause.startswith("ModuleNotFoundError"):
        hint = "Put the module beside the file, or its package in requirements."
    details = without_middle(hide(report.get("traceback") or ended.output.strip()), _LONGEST_ERROR)
    failure = Failure(reason=reason, cause=one_line(hide(cause)), hint=hint, errors=(details,) if details else ())
    raise StagingError(str(failure), failure=failure)
