import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.base.baselines import unusable_because
from specrecipe.base.errors import UsageError
from specrecipe.base.result import Interrupted, Result
from specrecipe.base.signals import interruptible
from specrecipe.cli.cluster_options import ContextOption, KubeconfigOption, NamespaceOption
from specrecipe.cli.launchers import Launch, open_launcher, refuse_cluster_options
from specrecipe.cli.named_baseline import plan_without_named_baseline
from specrecipe.cli.options import RecipeArgument, SiteOption, WriteToOption, checked_plan
from specrecipe.cli.progress import progress_display
from specrecipe.cli.verdict import print_verdict
from specrecipe.files import check_outputs, write_atomically
from specrecipe.plan import Plan
from specrecipe.plan.inputs import baseline_files, input_files
from specrecipe.plan.smoke import baseline_plan, saved_baseline
from specrecipe.verify.recipe_update import Destination, destination_of

_IS_THE_BASELINE = "This is the baseline, which runs without the speculation that the recipe sets."


def _file(help_text: str, exists: bool = False) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FILE", help=help_text, dir_okay=False, exists=exists)
    return option


def command(
    recipe: RecipeArgument,
    url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Test the running server at this root URL, such as http://127.0.0.1:8000. Give either --url or "
            "--launch.",
        ),
    ] = None,
    launch: Annotated[
        Launch | None,
        typer.Option(
            help="Start the servers and test them: first a new baseline without speculation, then the recipe. local "
            "runs the `vllm` on the PATH, and kubernetes uses temporary pods."
        ),
    ] = None,
    site: SiteOption = None,
    baseline: Annotated[
        Path | None, _file("Compare with this saved baseline instead of measuring a new one.", exists=True)
    ] = None,
    no_baseline: Annotated[
        bool,
        typer.Option(
            "--no-baseline", help="Use no baseline. If the recipe sets min_speedup, that check then gives no verdict."
        ),
    ] = False,
    baseline_only: Annotated[
        bool,
        typer.Option(
            "--baseline-only",
            help="Measure only the baseline. With --url, the server must be running with speculation off.",
        ),
    ] = False,
    save_baseline: Annotated[
        Path | None,
        _file(
            "Save the baseline that this run measures, for --baseline or smoke.baseline. It needs --launch, or "
            "--url with --baseline-only."
        ),
    ] = None,
    out: Annotated[Path | None, _file("Save the result as JSON, which `specrecipe report` can open.")] = None,
    junit: Annotated[Path | None, _file("Save the checks as JUnit XML, with a test case for each check.")] = None,
    write_floors: Annotated[
        bool,
        typer.Option(
            "--write-floors",
            help="Set the floors (the minimums under smoke.expect) in the recipe a little below what this run "
            "measures. Nothing is written if a check other than a limit fails, and a run that does not pass "
            "every limit lowers no floor.",
        ),
    ] = False,
    write_to: WriteToOption = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict",
            help="Give no verdict (exit code 3) if a declared limit, the audit or the speculation check was skipped. "
            "That includes an audit that smoke.skip leaves out.",
        ),
    ] = False,
    wait: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="How long to wait for the server to be ready. The default is 60 with --url, and 3600 with --launch "
            "local. With --launch kubernetes, set kubernetes.startup_timeout in the recipe instead.",
        ),
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """Measure a server, and judge its acceptance, speed and output against the recipe.

    The baseline is the same recipe with speculation off. It gives the speedup, and the output to compare with. The
    server's API key is read from VLLM_API_KEY.

    The exit code is 0 if nothing failed, 1 if a check failed, and 3 if there is no verdict. After Ctrl-C or SIGTERM it
    is 130, and what was measured is still printed and saved.

    Examples:
      specrecipe smoke gemma.yaml --url http://127.0.0.1:8000
      specrecipe smoke gemma.yaml --launch local --save-baseline off.json --write-floors
      specrecipe smoke gemma.yaml --launch kubernetes --out result.json --junit smoke.xml
      specrecipe smoke gemma.yaml --launch kubernetes --site prod.yaml --write-to prod.yaml
    """
    from specrecipe.verify.trial import measure_running, measure_with_baseline

    write_floors = write_floors or write_to is not None
    _check_usage(url, launch, baseline, no_baseline, baseline_only, save_baseline, write_floors)
    destination = destination_of(recipe, site, write_to)
    site = destination.sites_to_measure
    uses_named_baseline = bool(url) and not (baseline or no_baseline or baseline_only)
    plan = checked_plan(recipe, site) if uses_named_baseline else plan_without_named_baseline(recipe, site)
    check_outputs([*input_files(plan), baseline, kubeconfig], [out, junit, save_baseline])
    check_outputs(baseline_files(plan), [out, junit])
    if write_floors:
        destination.check(plan, [baseline, kubeconfig, out, junit, save_baseline])
    recipe_speculates = plan.speculator.enabled
    plan = baseline_plan(plan) if baseline_only else plan
    saved = saved_baseline(plan, baseline)

    def labelled(result: Result) -> Result:
        return _as_baseline(result) if recipe_speculates and not result.deployment.speculation else result

    def keep_baseline(result: Result) -> None:
        if save_baseline and not result.deployment.speculation and not unusable_because(result):
            write_atomically(save_baseline, labelled(result).to_json())

    try:
        with interruptible(), progress_display() as on_event:
            if launch is None:
                refuse_cluster_options(kubeconfig, context, namespace)
                result = measure_running(str(url), plan, saved, on_event, wait)
            else:
                with open_launcher(launch, kubeconfig, context, namespace, wait) as launcher:
                    if saved or no_baseline or not plan.speculator.enabled:
                        result = launcher.measure(plan, saved, on_event)
                    else:
                        result = measure_with_baseline(launcher, plan, on_event, keep_baseline)
    except Interrupted as interrupt:
        _publish(labelled(interrupt.result), out, junit)
        raise
    judged = result.strictly() if strict else result
    with ExitStack() as steps:  # the steps run in reverse order, and all run even if one fails
        if write_floors:
            steps.callback(_write_floors, plan, destination, judged)
        steps.callback(keep_baseline, result)
        _publish(labelled(judged), out, junit)
    raise typer.Exit(judged.exit_code)


def _check_usage(
    url: str | None,
    launch: Launch | None,
    baseline: Path | None,
    no_baseline: bool,
    baseline_only: bool,
    save_baseline: Path | None,
    write_floors: bool,
) -> None:
    if bool(url) == bool(launch):
        raise UsageError("Give either --url or --launch.", "--url tests a running server; --launch starts its own.")
    if sum(map(bool, (baseline, no_baseline, baseline_only))) > 1:
        raise UsageError("--baseline, --no-baseline and --baseline-only exclude each other.")
    if save_baseline and (baseline or no_baseline or (url and not baseline_only)):
        raise UsageError("This run measures no baseline to save.", "Use --launch, or --url with --baseline-only.")
    if write_floors and baseline_only:
        raise UsageError("Floors are not set from a baseline.", "Leave out --baseline-only.")


def _as_baseline(result: Result) -> Result:
    """The probe sees only the baseline's settings, so it says that the recipe itself has speculation off."""
    checks = [
        check.model_copy(update={"message": _IS_THE_BASELINE})
        if check.name == "speculation" and check.status in ("pass", "skip")
        else check
        for check in result.checks
    ]
    return result.model_copy(update={"checks": checks})


def _publish(result: Result, out: Path | None, junit: Path | None) -> None:
    from specrecipe.verify.junit import junit_xml

    with ExitStack() as steps:
        steps.callback(print_verdict, result)
        if junit:
            steps.callback(write_atomically, junit, junit_xml(result))
        if out:
            write_atomically(out, result.to_json())


def _write_floors(plan: Plan, destination: Destination, result: Result) -> None:
    from specrecipe.verify.floors import floors_from, lowered_after_a_miss

    unsound = [check.name for check in result.faults]
    floors = floors_from(result)
    if unsound or not floors:
        print(f"No floors were written: the run had problems ({', '.join(unsound) or 'no figures'}).", file=sys.stderr)
        return
    kept = lowered_after_a_miss(floors, result, plan.smoke.limits())
    floors = {route: value for route, value in floors.items() if route[-1] not in kept}
    cautions = destination.write(floors) if floors else []
    for line in [*(f"Wrote {route[-1]}: {value} to {destination.path}." for route, value in floors.items()), *cautions]:
        print(line, file=sys.stderr)
    if kept:
        remedy = "To set one from this server anyway, remove it from the recipe and run again."
        message = f"The run did not pass every limit, so these floors were not lowered: {', '.join(kept)}."
        print(message, remedy, file=sys.stderr)
