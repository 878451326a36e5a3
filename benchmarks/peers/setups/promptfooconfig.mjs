// The trial as a promptfoo provider and assertion. Both run in promptfoo's own process, its cheapest way.
import { execFile } from "node:child_process";
import { cp, mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

const job = JSON.parse(await readFile("job.json", "utf8"));
const succeeds = (line, cwd) => new Promise((done) => execFile("sh", ["-c", line], { cwd }, (error) => done(!error)));

async function command() {
  const workspace = await mkdtemp(join(tmpdir(), "trial-"));
  await cp(job.fixture, workspace, { recursive: true });
  await succeeds(job.command, workspace);
  return { output: workspace };
}

async function check(workspace) {
  const passed = await succeeds(job.check, workspace);
  await rm(workspace, { recursive: true });
  return passed;
}

export default {
  prompts: ["Say done."],
  providers: [command],
  defaultTest: { assert: [{ type: "javascript", value: check }] },
  tests: Array.from({ length: job.trials }, (_, number) => ({ vars: { number } })),
};
