"""The members of a zipped workbook, each checked against the limits before calamine reads it."""

import copy
import io
import sys
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from softrules._utils.errors import InputError
from softrules.io.formats import binary_workbooks, sheet_extents
from softrules.io.formats.sheet_extents import check_extents
from softrules.io.formats.size_limits import check_decompressed_size

_BLOCK_BYTES = 1 << 20


class WorkbookArchive:
    """An .xlsx, .xlsb or .ods file. Member names ignore case and the direction of slashes."""

    def __init__(self, stream: IO[Any]) -> None:
        self._file_size, self._archive = stream.seek(0, io.SEEK_END), ZipFile(stream)
        self._members = {_normalize_name(x.filename): x for x in self._archive.infolist()}
        self._contents: dict[str, bytes] = {}
        self._decompressed_size = 0
        # calamine reads these on opening a workbook, and with them every sheet of an .ods file.
        for name in self._members:
            is_shallow = name.count("/") < 2 or name.startswith("xl/_rels/")
            if is_shallow and name.endswith((".xml", ".bin", ".rels", "mimetype")):
                self.read_member(name)
        check_extents(list(sheet_extents.measure_ods_sheets(self.read_member("content.xml"))))

    def has_member(self, name: str) -> bool:
        return _normalize_name(name) in self._members

    def read_member(self, name: str) -> bytes:
        """Return the content of the member `name`, or b"" if there is none."""
        if (name := _normalize_name(name)) in self._members and name not in self._contents:
            member = copy.copy(self._members[name])
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or member.flag_bits & 1:
                raise InputError("the workbook is encrypted, or has an unsupported compression")
            member.file_size = sys.maxsize  # calamine also reads past an understated size.
            content = io.BytesIO()
            with self._archive.open(member) as stream:
                while block := stream.read(_BLOCK_BYTES):
                    self._decompressed_size += content.write(block)
                    check_decompressed_size(self._decompressed_size, self._file_size)
            self._contents[name] = content.getvalue()
        return self._contents.get(name, b"")

    def read_sheet(self, sheet_index: int) -> bytes:
        """Return the member of the .xlsx or .xlsb sheet at `sheet_index`."""
        if self.has_member(workbook_name := "xl/workbook.xml"):
            root = ElementTree.fromstring(self.read_member(workbook_name))
            sheet = root.findall("{*}sheets/{*}sheet")[sheet_index]
            relation_id = next(value for key, value in sheet.items() if key.endswith("}id"))
        else:
            workbook = self.read_member(workbook_name := "xl/workbook.bin")
            relation_id = binary_workbooks.find_xlsb_relation_id(workbook, sheet_index)
        xml = self.read_member(workbook_name.replace("/", "/_rels/") + ".rels")
        targets = {x.get("Id"): x.get("Target", "") for x in ElementTree.fromstring(xml)}
        return self.read_member("xl/" + targets[relation_id].removeprefix("/").removeprefix("xl/"))

    def check_sheet(self, sheet_index: int) -> None:
        """Raise if the .xlsx or .xlsb sheet at `sheet_index` exceeds a limit."""
        if self.has_member("xl/workbook.xml"):
            shared_strings = self.read_member("xl/sharedStrings.xml")
            xml = self.read_sheet(sheet_index)
            check_extents([sheet_extents.measure_xlsx_sheet(xml, shared_strings)])
        elif self.has_member("xl/workbook.bin"):
            shared_strings = self.read_member("xl/sharedStrings.bin")
            records = self.read_sheet(sheet_index)
            check_extents([binary_workbooks.measure_xlsb_sheet(records, shared_strings)])


def _normalize_name(name: str) -> str:
    return name.replace("\\", "/").lower()
