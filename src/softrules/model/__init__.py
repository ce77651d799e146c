"""A fitted model as one immutable value, its inference and its file."""

from softrules.model.fitted_model import Model

__all__ = ["Model"]
