"""The tasks by the name that a model file saves. Importing it loads no NumPy."""

from typing import Literal, get_args

from softrules.tasks.base import Task
from softrules.tasks.classification.task import ClassificationTask
from softrules.tasks.regression.task import LossName, RegressionTask

TaskName = Literal["classification", "regression"]
TASKS: dict[str, type[Task]] = {task.name: task for task in (ClassificationTask, RegressionTask)}

TASK_BY_LOSS = dict.fromkeys(get_args(LossName), RegressionTask.name)  # what `--loss` implies
