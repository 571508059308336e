"""The ``dataflow-provider`` command. Each subcommand imports what it needs only when it runs."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

_EXTRAS = {"emulator": ["starlette", "uvicorn"], "demo": ["starlette", "uvicorn", "apache_beam", "psutil"]}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        # A parameter that lost its --param may hold a secret.
        parser.error(f"unrecognized argument: {unknown[0].partition('=')[0]}")
    if arguments.command in _EXTRAS:
        _require_extra(arguments.command)
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    arguments.run(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dataflow-provider", description="Check a Dataflow connection, or try the provider with no cloud account."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    emulator = commands.add_parser("emulator", help="serve Dataflow's REST API on loopback")
    emulator.add_argument(
        "--root", type=_folder, default=".", help="the folder that stands for gs:// (default: this one)"
    )
    emulator.add_argument("--port", type=_port, default=8085, help="0 picks a free one (default: 8085)")
    emulator.add_argument("--unkind", action="store_true", help="take the worse reading of what is unconfirmed")
    emulator.set_defaults(run=_emulator)

    demo = commands.add_parser("demo", help="run the examples on a real Airflow and the emulator")
    demo.add_argument("--ui", action="store_true", help="keep Airflow's web UI up, to run them yourself")
    demo.add_argument(
        "--dags", type=_dags_folder, metavar="DIR", help="with --ui: your own DAGs, in place of the examples"
    )
    demo.add_argument("--root", type=_folder, help="with --dags: a folder to copy to gs://, with a folder per bucket")
    demo.set_defaults(run=_demo)

    check = commands.add_parser("check", help="check a connection, and perhaps a launch, without starting a job")
    check.add_argument("conn_id", metavar="CONN_ID")
    check.add_argument("--project-id", help="as on a task, in place of the connection's")
    check.add_argument("--region", help="as on a task, in place of the connection's")
    check.add_argument("--template", metavar="gs://...", help="have Dataflow validate a launch of this template")
    check.add_argument(
        "--kind", choices=["flex", "classic"], help="by default flex if the path ends in .json or has /flex/"
    )
    check.add_argument("--param", type=_parameter, action="append", default=[], metavar="KEY=VALUE", help="repeatable")
    check.set_defaults(run=_check)
    return parser


def _check(arguments: argparse.Namespace) -> None:
    parameters = dict(arguments.param)
    if arguments.template is None and (parameters or arguments.kind):
        sys.exit("--param and --kind describe a launch. Give --template too.")
    if len(parameters) < len(arguments.param):
        sys.exit("--param has the same key twice. Keep one.")
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "ERROR")
    from dataflow_provider.cli.check import ConnectionCheck
    from dataflow_provider.runtime import compat

    compat.use_database_for_connections()
    check = ConnectionCheck(arguments.conn_id, arguments.project_id, arguments.region)
    sys.exit(0 if check.run(arguments.template, arguments.kind, parameters) else 1)


def _parameter(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key.strip() or not equals:
        raise argparse.ArgumentTypeError("write it as KEY=VALUE")
    return key.strip(), value


def _emulator(arguments: argparse.Namespace) -> None:
    from dataflow_provider.emulator import serve

    try:
        serve(arguments.root, arguments.port, unkind=arguments.unkind)
    except OSError as error:
        sys.exit(f"The emulator cannot listen on port {arguments.port}. Give another --port. ({error})")


def _demo(arguments: argparse.Namespace) -> None:
    if arguments.dags and not arguments.ui:
        sys.exit("--dags opens your DAGs in Airflow's web UI. Add --ui.")
    if arguments.root and not arguments.dags:
        sys.exit("--root holds the files of your own DAGs. Give --dags too.")
    from dataflow_provider.demo import tour
    from dataflow_provider.demo.stack import StackError

    try:
        if arguments.ui:
            tour.serve_ui(arguments.dags, arguments.root)
        else:
            tour.run()
    except StackError as error:
        sys.exit(f"The demo failed. {error}")


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder: make it, with a folder in it per bucket")
    return Path(text).resolve()


def _dags_folder(text: str) -> Path:
    if not (folder := Path(text).expanduser()).is_dir() or not any(folder.rglob("*.py")):
        raise argparse.ArgumentTypeError(f"{text} is no folder with a Python file in it: give your DAGs folder")
    return folder.resolve()


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is not a port: give a number from 0 to 65535")
    return int(text)


def _require_extra(extra: str) -> None:
    if missing := [module for module in _EXTRAS[extra] if not find_spec(module)]:
        sys.exit(
            f"`dataflow-provider {extra}` needs the `{extra}` extra (missing: {', '.join(missing)}). "
            f'Run: pip install "airflow-provider-dataflow[{extra}]"'
        )


def _stop(number: int, _frame: object) -> None:
    """Unwind, so that every process and folder is cleaned up. A second Ctrl-C must not cut that short."""
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)
