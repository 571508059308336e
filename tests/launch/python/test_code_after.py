"""What may follow a pipeline. These run the real check on a real stack of frames, with a stand-in for Beam."""

import re
import runpy
import sys
import textwrap

import pytest

from dataflow_provider.launch.python.code_after import check_stack

PRELUDE = """\
import contextlib, logging, os, shutil, sys, tempfile, time
from datetime import datetime
log, started = logging.getLogger("mine"), time.time()
def archive(*_): shutil.move("in", "done")
def report(result): log.info("Ended %s", result.state)
class Client:
    def query(self, sql): os.system(sql)
    def error(self, text): os.system(text)
client = Client()
"""
RAN = "result = Pipeline().run()\n"

HARMLESS = {
    "nothing": "with Pipeline() as p:\n    pass",
    "waiting": "Pipeline().run().wait_until_finish()",
    "main": "def main():\n    Pipeline().run()\n    return 0\nif __name__ == '__main__':\n    sys.exit(main())",
    "logging": """
        result = Pipeline().run()
        result.wait_until_finish(duration=1000)
        log.info("Took %.1f s until %s", time.time() - started, datetime.now().isoformat())
        logging.getLogger("other").warning(f"{result.state}")
        print("Done", file=sys.stderr)
        report(result)
        """,
    "metrics": """
        result = Pipeline().run()
        if not hasattr(result, "has_job") or result.has_job:
            for counter in result.metrics().query()["counters"]:
                print("{}: {}".format(counter.key, counter.result))
        """,
    "failing with the job": """
        try:
            result = Pipeline().run()
            if result.wait_until_finish() != "DONE":
                raise RuntimeError(f"It is {result.state}")
        except Exception:
            logging.exception("Failed")
            sys.exit(1)
        finally:
            print("Bye")
        """,
    "code before": "os.getcwd()\nwith tempfile.TemporaryDirectory(), Pipeline() as p:\n    os.getcwd()",
    "the other branch": "if True:\n    Pipeline().run()\nelse:\n    archive()",
    "a return": "def main():\n    return Pipeline().run()\n    archive()\nmain()",
    "a decorator": """
        def timed(function):
            def wrapper():
                function()
                print("Timed")
            return wrapper
        @timed
        def main():
            Pipeline().run()
        main()
        """,
    "an exit by the state": RAN + "sys.exit(0 if result.state == 'DONE' else 1)",
    "a state in a name": "state = Pipeline().run().wait_until_finish()\nif state != 'DONE':\n    raise OSError(state)",
    "a status in a name": "def main():\n    Pipeline().run()\n    return 0\nstatus = main()\nraise SystemExit(status)",
    "a returned result": "def run():\n    return Pipeline().run()\nresult = run()\nresult.wait_until_finish()",
    "paths and settings": "config = {}\n" + RAN + "print(os.path.join('a', 'b'), config.get('a'), os.environ.get('A'))",
    "a new logger": RAN + "logger = logging.getLogger(__name__)\nlogger.info('Done')",
    "a logger for a helper": "def say(logger, r):\n    logger.info('%s', r.state)\n" + RAN + "say(log, result)",
    "a class": """
        class Job:
            def say(self):
                self.log.info("Done")
            def go(self):
                self.log = log
                self.result = Pipeline().run()
                self.result.wait_until_finish()
                self.say()
        Job().go()
        """,
    "counters in a dict": RAN
    + "metrics = result.metrics()\nfound = {}\nfor c in metrics.query()['counters']:\n    found[c.key] = c.result",
    "polling": RAN + "while not result.is_in_terminal_state():\n    time.sleep(5)",
    "Ctrl-C": RAN + "try:\n    result.wait_until_finish()\nexcept KeyboardInterrupt:\n    result.cancel()",
    "a file that is read": "with open(os.devnull) as file:\n    Pipeline().run()",
    "click": "import click\n@click.command()\ndef main():\n    Pipeline().run()\n    click.echo('Done')\nmain([])",
}
# The line to be named ends with "#!".
REFUSED = {
    "archiving": "with Pipeline():\n    pass\nshutil.move('in', 'done') #!",
    "a helper": "Pipeline().run()\narchive() #!",
    "a second pipeline": "with Pipeline():\n    pass\nwith Pipeline(): #!\n    pass",
    "two in one with": "with Pipeline() as a, Pipeline() as b: #!\n    pass",
    "run inside with": "with Pipeline() as p: #!\n    p.run()",
    "a loop": "for day in (1, 2): #!\n    Pipeline().run()",
    "a comprehension": "[Pipeline().run() for day in (1, 2)] #!",
    "in the caller": "def main():\n    Pipeline().run()\nmain()\narchive() #!",
    "around the call": "archive(Pipeline().run()) #!",
    "beside the call": "Pipeline().run(); archive() #!",
    "as a test": "def main():\n    return Pipeline().run()\nif main():\n    archive() #!",
    "finally": "try:\n    Pipeline().run()\nfinally:\n    os.listdir() #!",
    "except": "try:\n    Pipeline().run()\nexcept Exception:\n    client.error('Failed') #!",
    "only on failure": "result = Pipeline().run()\nif result.state == 'FAILED':\n    archive() #!",
    "a context": "@contextlib.contextmanager\ndef lock():\n    yield\nwith lock(): #!\n    Pipeline().run()",
    "a query": "Pipeline().run()\nclient.query('DELETE') #!",
    "a query of a new client": "Pipeline().run()\nClient().query('DELETE') #!",
    "printing to a file": "marker = sys.stdin\nPipeline().run()\nprint('done', file=marker) #!",
    "inside a log line": "Pipeline().run()\nlog.info('%s', archive()) #!",
    "a check of counters": "result = Pipeline().run()\nif not result.metrics().query():\n    raise OSError #!",
    "map": "def run(day):\n    Pipeline().run()\nlist(map(run, ['mon', 'tue'])) #!",
    "a loop over map": "def run(day):\n    Pipeline().run()\nfor each in map(run, 'ab'): #!\n    pass",
    "the test of a loop": "def run():\n    Pipeline().run()\nwhile run(): #!\n    pass",
    "a check once it is DONE": RAN + "if result.state == 'DONE':\n    if started:\n        raise OSError #!",
    "a check beside the state": RAN + "if result.state != 'DONE' or started:\n    sys.exit(1) #!",
    "a returned status": "def main():\n    Pipeline().run()\n    return 1 if started else 0 #!\nsys.exit(main())",
    "a computed status": "def main():\n    Pipeline().run()\n    return len(sys.argv)\nsys.exit(main()) #!",
    "a late import": "import requests as _\n" + RAN + "import requests\nrequests.get('ping') #!",
    "a helper's argument": "def ping(session):\n    session.get('ping')\n" + RAN + "ping(client) #!",
    "a method with a common name": "Client.format = archive\n" + RAN + "client.format() #!",
    "a file that is written": "with open(os.devnull, 'w') as file: #!\n    Pipeline().run()",
    "an ExitStack": "with contextlib.ExitStack() as stack: #!\n    stack.enter_context(Pipeline())",
    "a cancel after a while": RAN + "result.cancel() #!",
    "an assignment": "Pipeline().run()\nos.environ['DONE'] = '1' #!",
    "an import that works": "Pipeline().run()\nimport publish #!",
    "a helper that is handed on": "Pipeline().run()\nsorted(['in'], key=archive) #!",
}


# It is in no file, so that its frames are passed over as Beam's are.
STAND_IN = """
class Pipeline:
    def run(self):
        found.append(check_stack(sys._getframe())[0])
        raise Reached
    def __enter__(self):
        return self
    def __exit__(self, kind, *_):
        if kind is None:
            self.run()
"""


class Reached(BaseException):
    pass


def refused_lines(tmp_path, code):
    (file := tmp_path / "pipeline.py").write_text(PRELUDE + textwrap.dedent(code))
    names = {"found": [], "check_stack": check_stack, "sys": sys, "Reached": Reached}
    exec(STAND_IN, names)

    with pytest.raises(Reached):
        runpy.run_path(str(file), {"Pipeline": names["Pipeline"]}, "__main__")
    return [line for line in names["found"][0] if re.match(r"Line \d+ of pipeline.py", line)]


@pytest.mark.parametrize("code", HARMLESS.values(), ids=HARMLESS)
def test_waiting_logging_and_printing_may_follow(tmp_path, code):
    assert refused_lines(tmp_path, code) == []


@pytest.mark.parametrize("code", REFUSED.values(), ids=REFUSED)
def test_anything_else_is_named_by_its_line(tmp_path, code):
    lines = (PRELUDE + code).splitlines()
    marked = next(number for number, line in enumerate(lines, 1) if line.endswith("#!"))

    assert re.match(rf"Line {marked} of pipeline.py, `.*#!`", refused_lines(tmp_path, code)[0])
