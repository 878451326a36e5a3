"""What the tests of a grind share."""

import json

# A task is done when its file holds 0, and the number there is its distance. `skill` says what each arm leaves.
GATE = """n=$(cat {task}.txt 2>/dev/null || echo 99); echo "off by $n"; echo "{\\"distance\\": $n}"; test $n = 0"""
AGENT = """
    task = os.environ["PAIRCOST_TASK"]
    had = os.path.exists(task + ".txt") and open(task + ".txt").read()
    if ARM != "free":
        call(task=task, had=had, prompt=os.environ["PAIRCOST_PROMPT"], files=sorted(os.listdir()))
    elif "off by 2" not in open(os.environ["PAIRCOST_GATE_OUTPUT"]).read() or had != "2":
        sys.exit()
    open(task + ".txt", "w").write(str({skill}.get(ARM, {{}}).get(task, 0)))
"""


def grind(project, *arguments, status=0):
    return json.loads(project.cli("grind", "plan.toml", "--json", *arguments, status=status).stdout)


def bank(project, *arguments):
    return project.git("--git-dir", project.results / "bank.git", *arguments)


def tries(project):
    return [
        (each.attempt.task, each.trial.arm, each.draft.outcome) for each in project.recording().trials if each.draft
    ]


def number_tasks(project, count):
    project.write("pool.csv", "task\n" + "".join(f"t{number}\n" for number in range(count)))
