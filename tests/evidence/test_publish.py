"""What a bundle holds, what it leaves out, and that it reads as its results folder does."""

import json
import re
import shutil
import subprocess
import sys
from decimal import Decimal
from io import StringIO
from pathlib import Path

import pytest
from evidence.forgery import Forgery
from support.project import REAL_KEY

from paircost import compare, load
from paircost.errors import BadInputError, CheckFailedError
from paircost.evidence.publish import publish
from paircost.evidence.verify import verify
from paircost.record.folder import ResultsFolder
from paircost.record.rows import Start, Trial
from paircost.report.model import REHEARSAL
from paircost.runner.scheduling.forecast import load_prior
from paircost.sources.bundle.layout import ROW_FILES
from paircost.sources.options import SourceOptions

OFFLINE = """
import sys
sys.modules["genai_prices"] = None
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit("network"))
from paircost.cli import main
main()
"""


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_nothing_private_is_in_a_bundle(study, bundle):
    salt = json.loads((study.path / "plan.lock.json").read_text())["salt"]
    private = ["canary", REAL_KEY, salt, str(study.root), sys.executable, "127.0.0.1", "agent.py", "TEST_KEY"]
    for name, text in texts(bundle).items():
        assert not re.findall("|".join(map(re.escape, private)), text, re.IGNORECASE), name
    quoted = " ".join(finding["message"] for finding in compare(study.results).findings)
    assert all(f"canary{rest}" in quoted for rest in ("-request", "-system", ".example.net", "/conftest.py"))


def test_each_field_of_the_record_is_published_or_left_out_on_purpose():
    left_out = {kind.table: kind.model_fields.keys() - set(file.fields()) for kind, file in ROW_FILES.items()}
    assert left_out == {
        "starts": {"plan_path", "lock", "ladder", "pool", "at_cap"},
        "prices": set(),
        "attempts": {"features", "base_commit", "handed_draft", "detail"},
        "trials": {"workspace", "sessions", "client_version", "tenant"},
        "scores": set(),
        "calls": {"api", "path", "duration_s", "request_bytes", "raw_usage", "reserved_usd"}
        | {"requested_model", "requested_tier", "reported_tier"},
    }


def test_a_bundle_gives_the_report_of_its_results_folder(study, bundle):
    original, published = (compare(source).as_json() for source in (study.results, bundle))
    assert json.loads(json.dumps(published)) == json.loads((bundle / "report.json").read_text())
    assert [each["kind"] for each in original.pop("findings")] == [each["kind"] for each in published.pop("findings")]
    assert [each["changes"] for each in published.pop("amendments")] == [
        ["workloads.fix.prompt: changed (withheld)"],
        [
            *("design.pairs: 2 → 3", "workloads.pool: added", "prices.test-model.input: 2 → 3"),
            "a fixture, oracle, script or treatment: its content changed",
        ],
    ]
    for report in (original, published):
        for row in report["money"]:  # one model's name is a path
            row["usd_by_model"] = sorted(row["usd_by_model"].values(), key=str)
    assert published == {key: value for key, value in original.items() if key != "amendments"}
    assert len(published["comparisons"]) == 4 and published["invalid_attempts"]


def test_trials_features_and_priors_come_from_a_bundle(study, bundle):
    original, published = load(study.results).columns, load_prior([bundle], SourceOptions()).columns
    assert original.keys() - published.keys() == {"code", "notes"}
    for name in published.keys() - {"model"}:
        assert list(map(str, published[name])) == list(map(str, original[name])), name
    assert set(published["kind"]) == {"", "easy", "hard"}


def test_the_commands_work_with_no_network_and_no_price_library(study, bundle, tmp_path):
    assert "Wrote" in study.cli("publish", study.results, tmp_path / "again").stdout
    assert texts(tmp_path / "again") == texts(bundle)
    command = [sys.executable, "-c", OFFLINE, "verify", bundle, "--registered", study.first_registration]
    done = subprocess.run(command, env=study.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    printed = " ".join(done.stdout.split())
    for said in ("Verified", "does not cover the last 2 amendments", "What this cannot prove", "design.pairs: 2 → 3"):
        assert said in printed
    for trusted in ("client's own total", "1 call, which the provider", "list price of claude-haiku-4-5"):
        assert trusted in printed


def test_the_manuals_recipe_recomputes_the_hash(bundle):
    (recipe,) = re.findall(r"(?ms)^```python\n(.*?)^```", (Path(__file__).parents[2] / "docs/evidence.md").read_text())
    found = {"open": lambda name: StringIO((bundle / Path(name).name).read_text())}
    exec(recipe, found)
    assert found["lock"]["hash"] == compare(bundle).as_json()["lock"]["hash"]


def test_the_plans_text_is_published_on_request_and_is_held_to_the_hash(study, tmp_path):
    path = publish(study.results, tmp_path / "open", plan_text=True).folder.path
    verify(path, str(study.path / "plan.lock.json"))
    everything = "".join(texts(path).values())
    assert "canary-second" in everything and set(load(path).columns["code"]) == {"", "canary1", "canary2"}
    assert not re.search(r"canary-(key|tenant|request|outage|transcript|session|usage|system)", everything)

    forgery = Forgery(shutil.copytree(path, tmp_path / "forged"))
    with forgery.editing("plan-text.json") as locks:
        locks[-1]["plan"]["workloads"]["fix"]["prompt"] = "A fairer prompt."
    assert "plan-text.json: this is not the text behind the hash" in forgery.faults()
    with forgery.editing("bundle.json") as manifest:
        manifest["plan_text"] = False
    assert "plan-text.json: bundle.json says" in forgery.faults()

    (path / "NOTES.txt").write_text("mine")
    publish(study.results, path)
    assert "canary" not in "".join(texts(path).values()) and (path / "NOTES.txt").read_text() == "mine"


def test_a_rehearsal_stays_one_and_a_registered_stop_is_no_gap(rehearsal, tmp_path):
    path = publish(rehearsal.results, tmp_path / "bundle").folder.path
    verified = verify(path)
    assert verified.bundle.manifest.missing_pairs == {"other": [1, 2]}
    assert [row["used_pairs"] for row in verified.report.analysis.workloads] == [4, 0]
    assert all(REHEARSAL[:9] in texts(path)[name] for name in ("README.md", "report.md", "report.html"))
    with pytest.raises(BadInputError, match="rehearsal"):
        load_prior([path], SourceOptions())

    forgery = Forgery(path)
    with forgery.editing("bundle.json") as manifest:
        manifest["rehearsal"] = False
    assert "whether this is a rehearsal" in forgery.faults()
    forgery.starts[0]["rehearsal"] = False
    assert "report.json: rehearsal holds true" in forgery.save().faults()
    forgery.remove(forgery.attempt(4))
    assert "fix pair 4 is planned and has no valid attempt" in forgery.tidy().faults()


@pytest.mark.parametrize("name", ["notes.txt", "folder/bundle.json", "folder/README.md"])
def test_only_a_bundle_is_ever_replaced(study, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    for destination in (tmp_path / name.split("/")[0], study.results):
        with pytest.raises(BadInputError, match="exists and is not a bundle"):
            publish(study.results, destination)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["{}"]


@pytest.mark.parametrize(
    ("kind", "change", "refusal", "said"),
    [
        (Start, {"ladder": {"rungs": []}}, BadInputError, "holds a grind"),
        (Trial, {"cost_usd": Decimal(9)}, CheckFailedError, r"would not verify:\n- trials.jsonl line 1 \(fix pair 0"),
    ],
)
def test_a_grind_or_an_edited_record_is_refused(study, tmp_path, kind, change, refusal, said):
    results = shutil.copytree(study.results, tmp_path / "results")
    with ResultsFolder(results).claim() as store:
        store.save(next(iter(list(store.rows(kind)))).model_copy(update=change))
    with pytest.raises(refusal, match=said):
        publish(results, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()
