"""Seeded inputs. Each function writes one of the given size into a folder, and returns its path."""

import csv
import json
import random
import subprocess
import zipfile

_CALL = json.dumps({"model": "%s", "max_tokens": 500, "messages": [{"role": "user", "content": "Go."}]})
_PLAN = """\
name = "bench"
baseline = "large"
design = {{ warmup = 0, concurrency = 2, sandbox = "none" }}
limits = {{ cap_usd = 100000 }}
{more}
[arms]
large = {{ agent = "command", model = "large", command = {large} }}
small = {{ agent = "command", model = "small", command = {small} }}

[workloads.pool]
tasks = "tasks.csv"
fixture = "repo"
prompt = "Write {{task}}.txt."
solution = "touch {{task}}.txt"
gates = [{{ name = "written", run = "test -e {{task}}.txt" }}]

[prices]
large = {{ input = 5, output = 25, cache_read = 0.5 }}
small = {{ input = 1, output = 5, cache_read = 0.1 }}
"""


def calling(model, calls):
    """A shell command that makes model calls through the meter."""
    return (
        f"curl -sf -H 'content-type: application/json' -H \"authorization: Bearer $OPENAI_API_KEY\" "
        f"-d '{_CALL % model}' \"$OPENAI_BASE_URL/chat/completions#[1-{calls}]\""
    )


def plan(folder, tasks, more=""):
    """Two arms on a pool, with five model calls in a trial."""
    (folder / "repo").mkdir(parents=True)
    for number in range(20):
        (folder / "repo" / f"module_{number}.py").write_text(f"VALUE = {number}\n")
    dice = random.Random(0)
    _write_csv(folder / "tasks.csv", ({"task": f"t{n}", "lines": dice.randrange(1, 500)} for n in range(tasks)))
    arms = {name: json.dumps(f'{calling(name, 5)} && touch "$PAIRCOST_TASK.txt"') for name in ("large", "small")}
    (folder / "plan.toml").write_text(_PLAN.format(more=more, **arms))
    return folder / "plan.toml"


def trials(tasks, arms=2):
    """Dearer arms solve harder tasks."""
    dice = random.Random(0)
    for task in range(tasks):
        hardness = dice.random()
        lines = int(400 * hardness + 100 * dice.random())
        for arm in range(arms):
            power = 1 - arm / arms
            yield {
                "task": f"t{task}",
                "arm": f"model-{arm}",
                "cost_usd": round(dice.lognormvariate(3 * power + hardness - 5, 0.4), 6),
                "success": hardness + dice.gauss(0, 0.2) < 0.3 + 0.6 * power,
                "input": dice.randrange(1_000, 90_000),
                "output": dice.randrange(100, 9_000),
                "lines": lines,
                "module": f"module-{int(hardness * tasks / 8)}",
            }


def table(folder, tasks, arms=2):
    return _write_csv(folder / "trials.csv", trials(tasks, arms))


def json_lines(folder, tasks):
    with (path := folder / "trials.jsonl").open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in trials(tasks))
    return path


def harbor(folder, tasks):
    for number, row in enumerate(trials(tasks)):
        (trial := folder / "job" / f"trial-{number}").mkdir(parents=True)
        usage = {"n_input_tokens": row["input"], "n_output_tokens": row["output"], "cost_usd": row["cost_usd"]}
        result = {
            "task_name": row["task"],
            "trial_name": trial.name,
            "agent_info": {"name": "agent", "model_info": {"name": row["arm"]}},
            "agent_result": usage | {"metadata": {"transcript": "word " * 2_000}},
            "verifier_result": {"rewards": {"reward": int(row["success"])}},
        }
        (trial / "result.json").write_text(json.dumps(result))
    return folder / "job"


def inspect(folder, tasks):
    (logs := folder / "logs").mkdir()
    for arm in ("model-0", "model-1"):
        samples = [
            {
                "id": row["task"],
                "epoch": 1,
                "input": "word " * 100,
                "scores": {"match": {"value": "C" if row["success"] else "I"}},
                "model_usage": {arm: {"input_tokens": row["input"], "total_cost": row["cost_usd"]}},
            }
            for row in trials(tasks)
            if row["arm"] == arm
        ]
        with zipfile.ZipFile(logs / f"{arm}.eval", "w", zipfile.ZIP_DEFLATED) as archive:
            header = {"version": 2, "status": "success", "eval": {"task": "bench", "model": arm}}
            archive.writestr("header.json", json.dumps(header))
            archive.writestr("summaries.json", json.dumps(samples))
    return logs


def promptfoo(folder, tasks):
    rows = [
        {
            "promptIdx": number % 2,
            "testIdx": number // 2,
            "provider": {"id": row["arm"]},
            "vars": {"task": row["task"]},
            "response": {"output": "word " * 200, "tokenUsage": {"prompt": row["input"], "completion": row["output"]}},
            "success": row["success"],
            "cost": row["cost_usd"],
        }
        for number, row in enumerate(trials(tasks))
    ]
    (path := folder / "promptfoo.json").write_text(json.dumps({"results": {"results": rows}}))
    return path


def history(folder, tasks):
    """A repository of 200 files. One commit in ten adds a script and its test; the rest change documents."""

    def commit(message, files):
        changes = "".join(f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items())
        return f"commit refs/heads/main\ncommitter a <a@b> 1700000000 +0000\ndata {len(message)}\n{message}\n{changes}"

    commits = [commit("Start", {f"lib/part_{n}.sh": f"echo {n}\n" for n in range(200)})]
    for n in range(tasks):
        commits += [commit("Reword the notes", {"NOTES.md": f"Note {n}.{edit}\n"}) for edit in range(9)]
        files = {f"lib/new_{n}.sh": f"echo new {n}\n", f"tests/test_{n}.sh": f"sh lib/new_{n}.sh\n"}
        commits.append(commit(f"Add the script that prints the number {n}", files))
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", repo := folder / "repo"], check=True)
    subprocess.run(["git", "-C", repo, "fast-import", "--quiet"], input="".join(commits), text=True, check=True)
    return repo


def _write_csv(path, rows):
    first = next(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)
    return path
