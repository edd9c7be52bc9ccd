import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from specrecipe.base.errors import NoVerdictError, SpecrecipeError, UsageError
from specrecipe.base.signals import interruptible
from specrecipe.cli.cluster_options import ContextOption, KubeconfigOption, NamespaceOption
from specrecipe.cli.launchers import Launch, open_launcher, refuse_cluster_options
from specrecipe.cli.named_baseline import plan_without_named_baseline
from specrecipe.cli.options import RecipeArgument, SiteOption, WriteToOption
from specrecipe.cli.progress import progress_display
from specrecipe.cli.report import Format, print_report, rendered
from specrecipe.files import check_outputs, write_atomically
from specrecipe.plan import Plan
from specrecipe.plan.inputs import baseline_files, input_files
from specrecipe.report.comparison import Comparison
from specrecipe.report.tuning_run import RUN_FILE, TuningRun
from specrecipe.verify.recipe_update import Destination, destination_of

if TYPE_CHECKING:
    from specrecipe.tune.contenders import Contender

_REPORT_FILE = "report.html"


def command(
    recipe: RecipeArgument,
    launch: Annotated[
        Launch,
        typer.Option(
            help="Where to start the servers. local runs the `vllm` on the PATH. kubernetes uses temporary pods, and "
            "takes --kubeconfig, --context and --namespace."
        ),
    ] = Launch.local,
    site: SiteOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            help="The folder for trials/, switching/, run.json and report.html. The default is tuning/NAME, where "
            "NAME is the name of the recipe.",
        ),
    ] = None,
    write: Annotated[
        bool,
        typer.Option(
            "--write", help="Write the best setting and its floors (the minimums under smoke.expect) into the recipe."
        ),
    ] = False,
    write_to: WriteToOption = None,
    grid: Annotated[
        bool,
        typer.Option(
            "--grid", help="Measure every proposal length in a launch of its own, whatever tune.max_launches says."
        ),
    ] = False,
    no_switch: Annotated[
        bool,
        typer.Option(
            "--no-switch",
            help="Never change the proposal length in a running server. The search then launches a server for each "
            "length that it tries, which takes more launches.",
        ),
    ] = False,
    no_confirm: Annotated[
        bool,
        typer.Option(
            "--no-confirm",
            help="After a launch that switched between lengths, skip the launch that confirms the best setting. "
            "--write then sets no floors.",
        ),
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Print what lint rules out and how many launches to expect, and launch nothing."
        ),
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Discard the saved trials of this recipe, and measure everything again.")
    ] = False,
    retry_failed: Annotated[
        bool,
        typer.Option("--retry-failed", help="Do not reuse the saved trials that failed. The others are still reused."),
    ] = False,
    max_gpus: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="The most GPUs to use at once with --launch kubernetes, so that several candidates are measured "
            "side by side. The default is the number that one server needs.",
        ),
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    namespace: NamespaceOption = None,
) -> None:
    """Find the best method, drafter and proposal length for the recipe's workload.

    The recipe's tune section says what to search. If no setting is faster than the baseline, tune recommends turning
    speculation off. Each trial is saved as it ends, so you can run the command again to resume.

    Examples:
      specrecipe tune gemma.yaml --dry-run
      specrecipe tune gemma.yaml --launch local --write
      specrecipe tune gemma.yaml --launch kubernetes --max-gpus 8
    """
    from specrecipe.tune.line_up import line_up
    from specrecipe.tune.outcome import run_of
    from specrecipe.tune.search import Strategy
    from specrecipe.tune.session import Session
    from specrecipe.tune.store import Store

    destination = destination_of(recipe, site, write_to)
    write = write or write_to is not None
    plan = plan_without_named_baseline(recipe, destination.sites_to_measure)
    folder = out or Path("tuning") / plan.name
    check_outputs([*input_files(plan), *baseline_files(plan), kubeconfig], [folder / RUN_FILE, folder / _REPORT_FILE])
    if write:
        destination.check(plan, [kubeconfig, folder / RUN_FILE, folder / _REPORT_FILE])
    side_by_side = _side_by_side(plan, launch, max_gpus)
    store = Store(folder, _place(launch, kubeconfig, context, namespace))
    field = line_up(plan, None if fresh else store)
    contenders = _runnable(field.contenders)
    strategy = Strategy(grid, plan.recipe.tune.max_launches, switch=not no_switch, confirm=not no_confirm)
    session = Session(field.plan, contenders, store, strategy, side_by_side, fresh=fresh, retry_failed=retry_failed)
    print(*filter(None, [field.note, *session.expectation.lines]), sep="\n", file=sys.stdout if dry_run else sys.stderr)
    if dry_run:
        return
    try:
        with interruptible(), progress_display() as on_event:
            session.run(partial(open_launcher, launch, kubeconfig, context, namespace), on_event)
    except KeyboardInterrupt:
        print(f"What was measured is saved in {folder}. Run the command again to resume.", file=sys.stderr)
        raise
    pruned = [what for each in field.contenders for what in each.pruned]
    run = run_of(session.lanes, pruned, plan.recipe.tune.objective, field.flags, confirm=strategy.confirm)
    _publish(run, folder)
    if run.nothing_works:
        error = SpecrecipeError if any(trial.result.verdict == "fail" for trial in run.trials) else NoVerdictError
        raise error("Every speculative launch failed.", "Fix the cause, and run again with --retry-failed.")
    print(*_next_steps(run, contenders, destination if write else None), sep="\n", file=sys.stderr)


def _side_by_side(plan: Plan, launch: Launch, max_gpus: int | None) -> int:
    if max_gpus is None:
        return 1
    if launch is not Launch.kubernetes:
        raise UsageError("--max-gpus needs --launch kubernetes.", "Local launches take turns.")
    needed = plan.hardware.world_size
    if max_gpus < needed:
        raise UsageError(f"One server of {plan.name} takes {needed} GPUs.", f"Raise --max-gpus to {needed} or more.")
    return max_gpus // needed


def _place(launch: Launch, kubeconfig: Path | None, context: str | None, namespace: str | None) -> str:
    from specrecipe.tune.trial_key import LOCAL

    if launch is Launch.local:
        refuse_cluster_options(kubeconfig, context, namespace)
        return LOCAL
    from specrecipe.verify.kubernetes.connection import connect

    return str(connect(kubeconfig, context)[0].configuration.host)


def _runnable(contenders: "list[Contender]") -> "list[Contender]":
    for pruned in (what for each in contenders for what in each.pruned):
        print(f"Lint rules out {pruned.what} for {pruned.candidate}: {pruned.reason}", file=sys.stderr)
    if not any(each.lengths for each in contenders):
        raise SpecrecipeError("Lint rules out every setting.", "Change tune.proposal_lengths or tune.candidates.")
    return [each for each in contenders if each.lengths]


def _publish(run: TuningRun, folder: Path) -> None:
    write_atomically(folder / RUN_FILE, run.model_dump_json() + "\n")
    comparison = Comparison.of_run(run)
    write_atomically(folder / _REPORT_FILE, rendered(comparison, Format.html))
    print_report(comparison)
    print(f"Saved {folder / RUN_FILE} and {folder / _REPORT_FILE}.", file=sys.stderr)


def _next_steps(run: TuningRun, contenders: "list[Contender]", destination: Destination | None) -> list[str]:
    from specrecipe.tune.writing import winning_setting, write_winner

    winner, lines = None, []
    if setting := winning_setting(run, contenders):
        contender, lengths = setting
        winner = contender.loaded(lengths).recipe.speculation
        if winner.proposal_length == contender.lengths[-1]:
            lines.append("The winner has the longest length allowed. To look further, raise tune.proposal_lengths.")
    if destination:
        return [*lines, *write_winner(destination, winner, run)]
    return [*lines, "To put the winner into the recipe, run again with --write: no trial is repeated."]
