import json
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from paircost.cli import app

NOON = 1_790_078_400  # 2026-09-22


def stamp(at):
    return datetime.fromtimestamp(NOON + at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Logs:
    """Writes made-up logs. At the test prices, 1,000 fresh tokens and 100 of output cost $0.003."""

    def __init__(self, folder):
        self.folder = folder / "logs"
        self.folder.mkdir()
        self.prices = folder / "prices.toml"
        self.prices.write_text(
            "[prices]\ntest-model = {input=2, output=10, cache_read=0.2, cache_write_5m=2.5, cache_write_1h=4}"
        )

    def write(self, name, records, **common):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(common | record, separators=(",", ":")) + "\n" for record in records))
        return path

    def session(self, session, *records, name=None):
        return self.write(name or f"{session}.jsonl", records, sessionId=session, cwd="/work/app")

    def run(self, *options):
        arguments = ["spend", self.folder, "--prices", self.prices, *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    def spend(self, *options):
        found = json.loads(self.run("--json", *options))
        for part in ("by_source", "by_project", "by_model", "by_day", "by_session"):
            assert sum(row["usd"] or 0 for row in found[part]) == pytest.approx(found["total_usd"] or 0)
        found["sources"] = {row["source"]: row["usd"] for row in found["by_source"]}
        found["lacks"] = {gap["kind"]: gap["count"] for gap in found["not_in_total"]}
        return found

    @staticmethod
    def reply(call, at=0, content=(), model="test-model", stop_reason="end_turn", usage=(), **fields):
        usage = {"input_tokens": 1000, "output_tokens": 100} | dict(usage)
        message = {"id": call, "model": model, "content": list(content), "stop_reason": stop_reason, "usage": usage}
        return {"type": "assistant", "message": message, "timestamp": stamp(at)} | fields

    @staticmethod
    def user(content, at=0, **fields):
        return {"type": "user", "message": {"content": content}, "timestamp": stamp(at)} | fields

    @staticmethod
    def codex(record_type, at=0, **payload):
        return {"timestamp": stamp(at), "type": record_type, "payload": payload}


@pytest.fixture
def logs(tmp_path):
    return Logs(tmp_path)
