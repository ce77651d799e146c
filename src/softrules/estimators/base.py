"""The rule estimator for any task and any learner, composed of one mixin per job."""

from numbers import Integral
from typing import Any

from softrules._utils.output import FilePath
from softrules.estimators.editing import EditingMixin
from softrules.estimators.explanation import ExplanationMixin
from softrules.estimators.sklearn_private import StrOptions
from softrules.export import ExportName, export
from softrules.model.serialization import write_model

COMMON_CONSTRAINTS: dict[str, list[Any]] = {
    "language": [StrOptions({"en", "zh"})],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
}


class RuleEstimator(EditingMixin, ExplanationMixin):
    """A rule estimator. A table `X` is a data frame of any library, an array or a list of rows."""

    def save(self, path: FilePath) -> None:
        """Write the model as JSON, which `softrules.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced atomically, and only by content that loads.
        """
        self._check_saved_parameters(self._model)
        write_model(self._model, path)

    def export(self, to: ExportName, **options: Any) -> Any:
        """Translate the model into another language.

        Parameters
        ----------
        to : {"sql", "python", "onnx", "fll", "latex"}
            The language.
        **options
            Those of `softrules.export.export`, such as `dialect` and `reasons`.

        Returns
        -------
        str or bytes
            Text or, for ONNX, bytes.
        """
        return export(self._model, to, **options)
