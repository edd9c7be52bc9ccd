"""The Job's command: test a server, or each replica, with the settings and prompts in this folder."""

import argparse
import contextlib
import sys
import traceback
from pathlib import Path

from ..base.baselines import respelt
from ..base.defaults import WAIT_SECONDS
from ..base.errors import FaultError, SpecrecipeError
from ..base.events import PlainLog
from ..base.result import EXIT_CODES, LOG_PREFIX, Interrupted, Result, fault_check, read_result, verdict_of
from ..base.secrets import safe_to_log
from ..base.settings import JOB_FILE, JobSpec
from ..base.signals import interruptible
from ..base.summary import full_text, short_text
from ..base.workload import load_workload
from .client import server_root
from .replicas import addresses_of, replica_urls
from .run import run_probe


def main(argv: list[str] | None = None, folder: Path = Path(__file__).parent) -> int:
    options = _parser().parse_args(argv)
    results: list[Result] = []
    summary = ""
    try:
        with interruptible():
            _test_all(options, folder, results)
        codes = {result.exit_code for result in results}
        code = EXIT_CODES["fail"] if EXIT_CODES["fail"] in codes else max(codes)
    except KeyboardInterrupt as interrupt:
        if isinstance(interrupt, Interrupted):
            _publish(interrupt.result, options, results)
        code, summary = EXIT_CODES["interrupted"], "INTERRUPTED"
    except SpecrecipeError as error:
        code, summary = EXIT_CODES["fail"], f"FAILED: {error.message} {error.remedy}"
    except Exception:
        print(safe_to_log(traceback.format_exc()), file=sys.stderr)
        code, summary = EXIT_CODES["undecided"], "NO VERDICT: the smoke test itself crashed."
    if summary or len(results) > 1:
        print(summary or short_text(results), flush=True)
    with contextlib.suppress(OSError):
        if options.termination_log or Path("/dev/termination-log").exists():
            path = options.termination_log or Path("/dev/termination-log")
            path.write_text(summary or short_text(results), encoding="utf-8")
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("specrecipe_probe", description=__doc__)
    add = parser.add_argument
    add("--url", required=True, help="the server's root URL")
    add("--replicas", type=int, help="test every address of the URL's host, once it has this many")
    add("--gates", help="the URL of the pods' gates; its host must also list pods that are not ready")
    add("--autoscaled", action="store_true", help="skip a replica that is gone before its turn")
    add("--wait", type=float, default=WAIT_SECONDS, help="seconds to wait for the server")
    add("--print-result", action="store_true", help="also print each result as a line of JSON")
    add("--termination-log", type=Path, help="where the summary goes (/dev/termination-log)")
    return parser


def _test_all(options: argparse.Namespace, folder: Path, results: list[Result]) -> None:
    job = JobSpec.model_validate_json((folder / JOB_FILE).read_bytes())
    workload = load_workload(folder / job.workload)
    baseline = read_result(folder / job.baseline) if job.baseline else None
    if baseline and job.arguments_as_written is not None:
        baseline = respelt(baseline, job.arguments_as_written, job.settings.deployment.arguments)
    for note in job.notes:
        print(f"note: {note}", flush=True)
    root, log = server_root(options.url), PlainLog(sys.stdout)
    urls, wait = [root], options.wait
    if options.replicas:
        print(f"--- Waiting for {options.replicas} ready at {root}", flush=True)
        try:
            urls, wait = replica_urls(root, options.replicas, wait, options.gates, log), min(wait, WAIT_SECONDS)
        except FaultError as fault:
            absent = Result(
                verdict=verdict_of([fault_check(fault)]),
                deployment=job.settings.deployment,
                load=job.settings.load,
                checks=[fault_check(fault)],
                fault=fault.kind,
            )
            return _publish(absent, options, results)
    for url in urls:
        if options.autoscaled and results and url not in addresses_of(root):
            print(f"note: {url} is no longer among the ready replicas, and is not tested.", flush=True)
            continue
        _publish(run_probe(url, job.settings, workload, baseline, log, wait=wait), options, results)
    return None


def _publish(result: Result, options: argparse.Namespace, results: list[Result]) -> None:
    results.append(result)
    print(f"\n{full_text(result)}\n", flush=True)
    if options.print_result:
        print(LOG_PREFIX + result.to_json(), end="", flush=True)
