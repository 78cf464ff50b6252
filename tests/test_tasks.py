"""A task has one module in each of the four packages that know tasks."""

from importlib import import_module
from typing import get_args

import pytest

from galvan_core.bundle.choices import TaskName

PACKAGES = [
    "galvan_export.tasks",
    "galvan.engine.tasks",
    "galvan.evaluation.tasks",
    "galvan_training.finetuning.tasks",
]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_task_is_missing(package):
    assert set(import_module(package).TASKS) == set(get_args(TaskName))
    for task in get_args(TaskName):
        assert import_module(f"{package}.{task}").__doc__
