"""A task's values stay text in commands, and the plan's own scripts are found."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from paircost.plan.commands import fill, invocation

values = st.text(st.sampled_from("ab '\"`$(){};&|<>*?\\\n#~!é"), max_size=12)


def output_of(prepared, folder=None):
    return subprocess.check_output(prepared.argv, env={"PATH": "/usr/bin:/bin"} | prepared.env, cwd=folder).decode()


@pytest.mark.parametrize(
    "command",
    [
        "printf %s \\<{task}\\>",
        "printf %s '<{task}>'",
        'printf %s "<{task}>"',
        "printf %s \"$(printf %s '<'{task}'>')\"",
        '(printf %s "<"\'{task}\'">") # it\'s a comment',
        ["printf", "%s", "<{task}>"],
    ],
)
@settings(max_examples=30)
@given(value=values)
@example(value="$(echo run); `echo run` '\" {task} *")
def test_a_value_is_never_run_or_split(command, value):
    assert output_of(invocation(command, Path("/nowhere"), {"task": value})) == f"<{value}>"


def test_braces_that_name_no_column_stay():
    assert fill("f({x}) { return {Task}; } {}", {"task": "{x}", "y": "1"}) == "f({x}) { return {x}; } {}"
    shell = invocation("task=own; echo ${task} | awk '{print}'", Path("/nowhere"), {"task": "column"})
    assert output_of(shell) == "own\n"


@pytest.mark.parametrize("command", ["sh {task}/check.sh", "cd . && sh a/check.sh", ["sh", "{task}/check.sh"]])
def test_a_script_beside_the_plan_is_found_from_anywhere(tmp_path, command):
    folder = tmp_path / "my plan's {folder}"
    (folder / "a").mkdir(parents=True)
    (folder / "a/check.sh").write_text("echo found")
    prepared = invocation(command, folder, {"task": "a", "folder": "wrong"})
    assert prepared.scripts == [folder / "a/check.sh"]
    assert output_of(prepared, tmp_path) == "found\n"


def test_the_programs_of_a_shell_command():
    prepared = invocation("X=1 make -s && ./{task} | tee 'a b'; cd sub; ./run; exit 3", Path("/nowhere"), {"task": "t"})
    assert prepared.programs == ["make", "./t", "tee"]
