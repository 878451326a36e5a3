from collections import defaultdict

from paircost.analysis.spend.context import Context
from paircost.sources.conversation import program_of


def test_a_sliding_window_holds_no_more_pieces_as_it_goes_on():
    context = Context([], defaultdict(float), defaultdict(float))
    context.restart([], 10_000)
    for call in range(400):
        before, prompt = (10_000 + min(1_700 * each, 17_000) for each in (call, call + 1))
        context.extend([("output", "", 400), ("tool:x", "", 6_000)], before, prompt, 100, 10_000)
    assert len(context._pieces) < 250


def test_a_variables_value_is_never_taken_for_a_program():
    assert program_of("TOKEN=abc/secret") == "TOKEN"
    assert program_of("TOKEN=abc/secret /usr/bin/git diff") == "git diff"


def test_a_table_of_sessions_fits_and_says_what_it_leaves_out(logs):
    for number in range(23):
        logs.session(f"{number:036}", logs.reply(f"m{number}") | {"cwd": "/work/xxx0/xxxxxxxxx"})
    printed = logs.run("--by", "session").splitlines()
    assert sum(line.startswith("0000") and "$0.003" in line for line in printed) == 20
    assert printed[-1] == "3 more are in --json."
