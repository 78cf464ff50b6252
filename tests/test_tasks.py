"""A task has one module in each package that knows tasks. Some tasks cannot be fine-tuned."""

from importlib import import_module
from typing import get_args

import pytest

from galvan_core.bundle.choices import TaskName, TuningTaskName

PACKAGES = {
    "galvan_export.tasks": TaskName,
    "galvan.engine.tasks": TaskName,
    "galvan.evaluation.tasks": TaskName,
    "galvan_training.finetuning.tasks": TuningTaskName,
}


@pytest.mark.parametrize("package", PACKAGES)
def test_no_task_is_missing(package):
    tasks = get_args(PACKAGES[package])
    assert set(import_module(package).TASKS) == set(tasks)
    for task in tasks:
        assert import_module(f"{package}.{task}").__doc__
