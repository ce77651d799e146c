import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softrules import InputError, read_table
from softrules.data.schema_matching import match_table
from softrules.schema.encoding import encode_table
from softrules.schema.frames import to_table
from softrules.schema.inference import infer_schema
from softrules.schema.table import TextFormat


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("0%", [12, 7, 0.5, 100]),
        ("0.0%;[Red]-0.0%", [12, 7, 0.5, 100]),
        ('0.00"%"', [0.12, 0.07, 0.005, 1]),
        ("0.00\\%", [0.12, 0.07, 0.005, 1]),
    ],
)
def test_xlsx_percent_cell_is_read_as_displayed(tmp_path, style, expected):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("rates")
    sheet["B3"], sheet["C3"] = "plain", "rate"
    for row, value in enumerate([0.12, 0.07, 0.005, 1], 4):
        sheet.cell(row, 2, value)
        sheet.cell(row, 3, value).number_format = style
    sheet.cell(20, 3).number_format = style
    workbook.save(tmp_path / "t.xlsx")
    frame = read_table(tmp_path / "t.xlsx")
    assert frame.rate.tolist() == expected
    assert frame.plain.tolist() == [0.12, 0.07, 0.005, 1]


def test_ods_percent_cell_is_read_as_displayed(tmp_path):
    def format_cell(kind, value):
        return f'<table:table-cell office:value-type="{kind}" office:value="{value}"/>'

    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table")
    )
    rows = (
        f'<table:table-row table:number-rows-repeated="2">{format_cell("float", 0.5)}'
        f"{format_cell('percentage', 0.12)}</table:table-row>"
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        workbook.writestr("META-INF/manifest.xml", "<manifest/>")
        workbook.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_table(tmp_path / "t.ods", header=False).to_numpy().tolist() == [[0.5, 12]] * 2


def test_model_trained_on_fractions_rejects_percent_signs():
    schema, _ = infer_schema(pd.DataFrame({"rate": [0.05, 0.2]}))
    with pytest.raises(InputError, match=r"'12%' counts as 12, but training had 0\.0\d+ to 0\.2"):
        encode_table(schema, pd.DataFrame({"rate": ["12%"]}))


def test_model_trained_on_percentages_rejects_binary_workbook_fractions():
    schema, _ = infer_schema(pd.DataFrame({"rate": ["5%", "20%"]}))
    table = replace(to_table({"rate": [0.12]}), text_format=TextFormat(has_unmarked_percents=True))
    with pytest.raises(InputError, match="may be a percentage"):
        _ = match_table("t.xls", table, schema).X


def write_workbook(tmp_path, rows, merged=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merged:
        workbook.active.merge_cells(cells)
    workbook.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_merged_cells_are_filled_down_below_merged_header(tmp_path):
    rows = [
        ["Wards in May"],
        ["ward", "pressure", None],
        [None, "low", "high"],
        ["north", 70, 120],
        [None, 85, 130],
        ["south", 60, 110],
        [None, 90, 150],
    ]
    frame = read_table(
        write_workbook(tmp_path, rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "A6:A7"])
    )
    assert list(frame) == ["ward", "low", "high"]
    assert frame.ward.tolist() == ["north", "north", "south", "south"]


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize(("text", "value"), [("n/a", np.nan), ("3,5", 3.5), ("7", 7)])
def test_stored_number_in_text_column_ignores_decimal_mark(tmp_path, options, text, value):
    rows = [["x", "price"], [1.204, "3,5"], [2.125, "4,5"], [text, "5,5"]]
    assert_array_equal(
        read_table(write_workbook(tmp_path, rows), **options).x, [1.204, 2.125, value]
    )


@pytest.mark.parametrize(
    "totals", [["=SUBTOTAL(109,[x])", "=SUBTOTAL(103,[y])"], ["=SUM(A2:A4)"], [12, "Total"]]
)
def test_total_row_is_dropped(tmp_path, totals):
    with pytest.warns(UserWarning, match="totals"):
        frame = read_table(
            write_workbook(tmp_path, [["x", "y"], [1, "a"], [7, "b"], [4, "a"], totals])
        )
    assert frame.to_dict("list") == {"x": [1, 7, 4], "y": ["a", "b", "a"]}


def test_formula_without_stored_value_is_not_missing_value(tmp_path):
    rows = [["x", "twice"], [1, "=A2*2"], [7, "=A3*2"]]
    with pytest.warns(UserWarning, match="formulas in 'twice' have no stored values"):
        schema, _ = infer_schema(read_table(write_workbook(tmp_path, rows)))
    assert schema.left_out[0].reason == "formulas with no stored value"
    with pytest.raises(InputError, match="row 2, column 'twice': the formula has no stored value"):
        read_table(write_workbook(tmp_path, [*rows, [4, 8]]))
