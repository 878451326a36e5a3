"""Faults in a plan that would otherwise show only after money was spent."""

import os
import shutil
from pathlib import Path

from paircost.errors import BadInputError
from paircost.plan.imports import SCRIPT_SUFFIXES
from paircost.plan.study import Study
from paircost.runner.clients import check_arms
from paircost.runner.keys import refuse_key_in_exposures, refuse_key_in_files, refuse_key_in_plan


def screen(study: Study) -> None:
    check_arms(study)
    for key, command in study.hooks.items():
        for program in study.command(command).programs[:1]:
            if not shutil.which(study.folder / program if "/" in program else program):
                raise BadInputError(f"{key}: {program} cannot be run. It must exist, and be executable.")
    for name, tasks in study.tasks.items():
        for task in tasks:
            for gate_name, gate in task.gates.items():
                key = f"workloads.{name}.gates.{gate_name}"
                for program in gate.programs:
                    if Path(program) in gate.scripts and not os.access(program, os.X_OK):
                        raise BadInputError(f"{key}: {study.shown(Path(program))} is not executable.")
                for word in gate.passed_over:
                    _refuse_if_ambiguous(key, word, [tree for tree in (task.fixture, task.oracle) if tree])
    refuse_key_in_plan(study)
    refuse_key_in_files(study, study.frozen_paths)
    refuse_key_in_exposures(study)


def _refuse_if_ambiguous(key: str, word: str, trees: list[Path]) -> None:
    if word.endswith(SCRIPT_SUFFIXES) and not any(os.path.lexists(tree / word) for tree in trees):
        raise BadInputError(
            f"{key}: gates run in the workspace, and {word} is beside the plan but in neither the fixture nor the "
            f"oracle. Write ./{word} to run that file. If the agent is to write {word}, move your own copy away."
        )
