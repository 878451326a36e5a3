"""`paircost check`."""

from paircost.cli.plan_options import PlanArgument, PriorModelOption, PriorOption
from paircost.cli.source_options import ColumnOption, InputShareOption, source_options
from paircost.errors import CheckFailedError, bulleted

_MOST_FAULTS_SHOWN = 20


def check(
    plan: PlanArgument,
    prior_from: PriorOption = None,
    column: ColumnOption = None,
    prior_model: PriorModelOption = None,
    input_share: InputShareOption = None,
) -> None:
    """Free of charge: validate, prove the gates, test the sandbox, forecast spend and power."""
    from paircost.cli.progress import ProgressDisplay
    from paircost.plan.study import load_study
    from paircost.report.blocks import Heading, Paragraph
    from paircost.report.planning import power_blocks
    from paircost.report.terminal import print_blocks
    from paircost.runner.checkup import check_study
    from paircost.runner.forecast import load_prior
    from paircost.runner.interrupts import run_until_interrupted

    study = load_study(plan)
    prior = load_prior(prior_from or (), source_options(column, None, prior_model, input_share))
    checkup = run_until_interrupted(check_study(study, prior, ProgressDisplay(rehearsal=False).note), "Interrupted.")
    usd_per_pair = {name: forecast.usd_per_pair for name, forecast in checkup.forecasts.items()}
    passed = [Paragraph(line, "item") for line in checkup.passed]
    print_blocks(
        [Heading(study.plan.name, 1), *passed, *([] if study.plan.grind else power_blocks(study, usd_per_pair, prior))]
    )
    if faults := checkup.faults:
        raise CheckFailedError(bulleted("The check failed:", faults, _MOST_FAULTS_SHOWN))
