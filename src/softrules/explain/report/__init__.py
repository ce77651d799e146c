"""The HTML report. Its modules compute the content, and its templates lay it out."""

from softrules.explain.report.evaluation_sections import ReportData
from softrules.explain.report.rendering import render_notebook_html, render_report

__all__ = ["ReportData", "render_notebook_html", "render_report"]
