"""The target class and the target parser of each task, by the task's name."""

from softrules.tasks.classification.parser import ClassificationParser
from softrules.tasks.classification.target import ClassificationTarget
from softrules.tasks.parsers import TargetParser
from softrules.tasks.regression.parser import RegressionParser
from softrules.tasks.regression.target import RegressionTarget
from softrules.tasks.target import Target

_TARGET_TYPES: list[type[Target]] = [ClassificationTarget, RegressionTarget]
TARGETS = {target.task_type.name: target for target in _TARGET_TYPES}
_PARSER_TYPES: list[type[TargetParser]] = [ClassificationParser, RegressionParser]
PARSERS = {parser.task_name: parser for parser in _PARSER_TYPES}
