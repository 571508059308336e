"""Run a pipeline's file, unchanged, so that all it can do with its pipeline is to stage it as a template.

This runs in the user's interpreter, which may be an older Python and has neither Airflow nor the provider. Its order
comes on standard input, so that no secret is on a command line. It writes a report and exits as soon as the template
is staged, so nothing in the file runs in the belief that a job has succeeded.
"""

from __future__ import annotations

import atexit
import json
import logging
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

# Beam logs every option, at these words.
_LOGS_OF_OPTIONS = ("pipeline_options:", "Pipeline options", "Discarding ", "Unparseable", "Unknown pipeline options")
_EXPERIMENTS = ("experiments", "dataflow_service_options")
_NOT_FOR_TEMPLATES = {
    "update": "To replace a streaming job, use DataflowDeployStreamingJobOperator.",
    "create_from_snapshot": "A template cannot start from a snapshot.",
}


def main() -> NoReturn:
    staging = _Staging(json.load(sys.stdin.buffer))
    try:
        staging.prepare()
    except ImportError as error:
        staging.finish(lacks_beam=True, cause=f"{type(error).__name__}: {error}")
    staging.run_file()


class _Staging:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._after = runpy.run_path(str(Path(__file__).with_name("code_after.py")))
        self._overridden: set[str] = set()
        self._at_exit: list[str] = []

    def finish(self, **report: Any) -> NoReturn:
        """Exit at once: an exception could be caught by the file."""
        Path(self._order["report"]).write_text(json.dumps(report))
        os._exit(0)

    def prepare(self) -> None:
        _use_token(self._order.pop("token"), self._order["quota_project"])
        _drop_logs_of_options()
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.runners import DataflowRunner, PipelineRunner
        from apache_beam.runners.dataflow.internal import apiclient

        self._version = beam.__version__
        # Now, as options that the file declares later would be among them, each with its default.
        self._settings = PipelineOptions(self._order["flags"]).get_all_options(drop_default=True)
        self._settings |= dict.fromkeys(self._order["turned_off"], False)
        read_flags = PipelineOptions.__init__
        construct, run_pipeline, register = beam.Pipeline.__init__, DataflowRunner.run_pipeline, atexit.register

        def read_the_tasks_flags_too(options: Any, flags: Any = None, **named: Any) -> None:
            """For the options that the file declares itself. It may use those before it has a pipeline."""
            missing = [] if flags is None else [flag for flag in self._order["own_flags"] if flag not in flags]
            read_flags(options, None if flags is None else [*flags, *missing], **named)

        def construct_for_dataflow(
            pipeline: Any, runner: Any = None, options: Any = None, argv: Any = None, *more: Any, **named: Any
        ) -> None:
            options = PipelineOptions(argv or []) if options is None else options
            if isinstance(options, PipelineOptions):
                self._apply_settings(options)
            construct(pipeline, runner, options, None, *more, **named)

        def only_dataflow(kind: type, *_: Any, **__: Any) -> Any:
            if not issubclass(kind, DataflowRunner):
                self.finish(
                    refusal=f"{self._after['calling_line']()} asks for {kind.__name__}, which would run the pipeline "
                    "on the Airflow worker. Remove that: the task gives the runner."
                )
            return object.__new__(kind)

        def stage_and_finish(runner: Any, pipeline: Any, options: Any, *more: Any, **named: Any) -> NoReturn:
            has_code_after = self._check_what_follows()
            # Again, as the file can have changed the pipeline's options since.
            self._apply_settings(options)
            self._apply_staging(options)
            run_pipeline(runner, pipeline, options, *more, **named)
            self._finish_staged(options, has_code_after)

        def refuse_to_submit(*_: Any, **__: Any) -> NoReturn:
            self.finish(refusal=f"{self._after['calling_line']()} submits a job itself. Use beam.Pipeline.")

        def note_at_exit(function: Any, *arguments: Any, **named: Any) -> Any:
            if self._after["is_users"](sys._getframe(1).f_code.co_filename, sys.path[0]):
                self._at_exit.append(self._after["calling_line"]())
            return register(function, *arguments, **named)

        PipelineOptions.__init__ = read_the_tasks_flags_too
        beam.Pipeline.__init__ = construct_for_dataflow
        PipelineRunner.__new__ = staticmethod(only_dataflow)
        DataflowRunner.run_pipeline = stage_and_finish
        apiclient.DataflowApplicationClient.submit_job_description = refuse_to_submit
        atexit.register = note_at_exit  # type: ignore[assignment]

    def run_file(self) -> NoReturn:
        file = self._order["file"]
        sys.argv = [file, *self._order["arguments"], *self._order["flags"]]
        sys.path[0], sys.dont_write_bytecode = str(Path(file).parent), True
        # In the real `__main__`, as that is what Beam pickles the file's functions and globals from.
        namespace = vars(sys.modules["__main__"])
        namespace["__file__"] = file
        try:
            exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), namespace)
        except SystemExit as exit:
            if exit.code:
                raise
        except BaseException as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
            said = traceback.format_exception_only(type(error), error)
            text = "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames), *said])
            where = (
                f" ({Path(error.filename or file).name}, line {error.lineno})" if isinstance(error, SyntaxError) else ""
            )
            cause = next(line for line in said if not line.startswith(" ")).strip() + where
            self.finish(cause=cause, traceback=text.rstrip())
        self.finish(
            refusal="It ended without running a pipeline. It must reach the end of `with beam.Pipeline(...)`, or call "
            "`pipeline.run()`, when it is run as a script."
        )

    def _apply_settings(self, options: Any) -> None:
        """Set what the task sets, whether or not the file has read its arguments."""
        own = options.get_all_options(drop_default=True)
        # A runner that the file names is refused, and not replaced.
        wanted = self._settings | {"runner": own.get("runner") or "DataflowRunner"}
        for name, value in wanted.items():
            if isinstance(value, list):
                value = list(dict.fromkeys([*_as_list(own.get(name)), *value]))
            elif name in own and str(own[name]) != str(value) and not str(own[name]).startswith(f"{value}/"):
                self._overridden.add(name)
            _set(options, name, value)

    def _apply_staging(self, options: Any) -> None:
        order, own = self._order, options.get_all_options(drop_default=True)
        for name, instead in _NOT_FOR_TEMPLATES.items():
            if own.get(name):
                self.finish(refusal=f"It sets the option {name}. Remove that. {instead}")
        labels = _labels_in(own.get("labels")) | order["labels"]
        forced = {"template_location": order["template"], "dataflow_job_file": None, "dry_run": False, "no_auth": False}
        forced["labels"] = [f"{key}={value}" for key, value in labels.items()]
        if order["wheel"]:
            forced["extra_packages"] = [*_as_list(own.get("extra_packages")), order["wheel"]]
        if order["is_emulated"]:
            # A graph runs only on the Beam that built it.
            forced["experiments"] = [*_as_list(own.get("experiments")), f"emulator_python={sys.executable}"]
        for name, value in forced.items():
            _set(options, name, value)

    def _check_what_follows(self) -> bool:
        problems, has_code = self._after["check_stack"](sys._getframe(1))
        if problems := [*problems, *self._at_exit]:
            self.finish(
                refusal=f"{problems[0]} would run after the pipeline, but before its job has even started. Move that "
                "to a later task: only waiting, logging and printing may follow the pipeline."
            )
        return bool(has_code)

    def _finish_staged(self, options: Any, has_code_after: bool) -> NoReturn:
        final = options.get_all_options()
        self.finish(
            options={name: final.get(name) for name in self._order["reported_options"]},
            experiments=[str(each) for name in _EXPERIMENTS for each in _as_list(final.get(name))],
            is_streaming=bool(final.get("streaming")),
            overridden=sorted(self._overridden),
            has_code_after=has_code_after,
            unpacked=[] if final.get("setup_file") else self._after["modules_from_elsewhere"](sys.path[0]),
            beam=self._version,
        )


def _set(options: Any, name: str, value: Any) -> None:
    # All views of one set of options share this. Beam has no public way to set an option of any class.
    options._all_options[name] = value


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value] if value else []


def _labels_in(option: Any) -> dict[str, str]:
    """Beam takes a mapping, or a list of KEY=VALUE and of JSON objects."""
    labels: dict[str, str] = {}
    for each in _as_list(option):
        if isinstance(each, dict) or "{" in each:
            labels |= each if isinstance(each, dict) else json.loads(each)
        else:
            labels[each.partition("=")[0]] = each.partition("=")[2]
    return labels


def _use_token(token: str, quota_project: str | None) -> None:
    """Make the connection's token the default credentials, which Beam and Google's libraries ask for."""
    import google.auth
    from google.auth import credentials, exceptions

    class Token(credentials.Credentials):
        def __init__(self) -> None:
            super().__init__()  # type: ignore[no-untyped-call]
            self.token, self._quota_project_id = token or "none", quota_project

        def refresh(self, request: Any) -> None:
            raise exceptions.RefreshError("Google refused the connection's access token.")  # type: ignore[no-untyped-call]

        def __deepcopy__(self, _: Any) -> Token:
            return self

        def __reduce__(self) -> NoReturn:
            raise TypeError(
                "A client with Airflow's credentials cannot be sent to Dataflow's workers. Make it in DoFn.setup."
            )

    google.auth.default = lambda *_, **__: (Token(), None)


def _drop_logs_of_options() -> None:
    handle = logging.Logger.handle

    def handle_others(logger: logging.Logger, record: logging.LogRecord) -> None:
        if not ("apache_beam" in record.pathname and any(words in str(record.msg) for words in _LOGS_OF_OPTIONS)):
            handle(logger, record)

    logging.Logger.handle = handle_others  # type: ignore[method-assign,assignment]
