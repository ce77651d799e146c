"""Minimal workbooks of each format, from numbers by 0-based (row, column)."""

import struct
import zipfile

import openpyxl

_END_OF_CHAIN, _FREE_SECTOR, _FAT_SECTOR = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD


def write_archive(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_xlsx(path, cells):
    workbook = openpyxl.Workbook()
    for (row, column), value in cells.items():
        workbook.active.cell(row + 1, column + 1, value)
    workbook.save(path)


def write_ods_rows(path, rows):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="a">{rows}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    members = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}
    write_archive(path, members | {"META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def write_ods(path, cells):
    xml, next_row = "", 0
    for row in sorted({row for row, _ in cells}):
        if row > next_row:
            xml += f'<table:table-row table:number-rows-repeated="{row - next_row}">'
            xml += "<table:table-cell/></table:table-row>"
        xml, next_row, next_column = xml + "<table:table-row>", row + 1, 0
        for column in sorted(column for other, column in cells if other == row):
            if gap := column - next_column:
                xml += f'<table:table-cell table:number-columns-repeated="{gap}"/>'
            xml += (
                f'<table:table-cell office:value-type="float" office:value="{cells[row, column]}"/>'
            )
            next_column = column + 1
        xml += '<table:table-cell table:number-columns-repeated="1000"/></table:table-row>'
    write_ods_rows(path, xml)


def write_xlsb(path, cells):
    def pack_record(kind, content=b""):
        prefix = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*prefix, len(content)]) + content

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = pack_record(129) + pack_record(148, bytes(16)) + pack_record(145)
    for (row, column), value in sorted(cells.items()):
        sheet += pack_record(0, struct.pack("<I", row) + bytes(13))
        sheet += pack_record(5, struct.pack("<IId", column, 0, value))
    entry = pack_record(156, bytes(8) + pack_text("rId1") + pack_text("a"))
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    relation = '<Relationships><Relationship Id="rId1" Type="{}/{}" Target="{}"/></Relationships>'
    members = {
        "_rels/.rels": relation.format(kind, "officeDocument", "xl/workbook.bin"),
        "xl/workbook.bin": entry + pack_record(144) + pack_record(132),
        "xl/_rels/workbook.bin.rels": relation.format(kind, "worksheet", "worksheets/sheet1.bin"),
        "xl/worksheets/sheet1.bin": sheet + pack_record(146) + pack_record(130),
    }
    write_archive(path, members)


def write_xls(path, cells):
    def pack_record(kind, content=b""):
        return struct.pack("<HH", kind, len(content)) + content

    def pack_entry(name, kind, child_id, start_id, size):
        links = _FREE_SECTOR, _FREE_SECTOR, child_id
        fields = name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, *links, start_id, size
        return struct.pack("<64sHBB3I36xIQ", *fields)

    starts = [pack_record(0x809, struct.pack("<HH12x", 0x600, kind)) for kind in (5, 16)]
    stream = starts[0] + pack_record(0x85, struct.pack("<IHBB", 37, 0, 1, 0) + b"a")
    stream += pack_record(10) + starts[1]
    for (row, column), value in sorted(cells.items()):
        stream += pack_record(0x203, struct.pack("<HHHd", row, column, 0, value))
    stream = (stream + pack_record(10)).ljust(4096, b"\0")
    fat = [_FAT_SECTOR, _END_OF_CHAIN, *range(3, 10), _END_OF_CHAIN, *[_FREE_SECTOR] * 118]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H10x", 62, 3, 0xFFFE, 9, 6)
    header += struct.pack("<9I", 1, 1, 0, 4096, _END_OF_CHAIN, 0, _END_OF_CHAIN, 0, 0)
    directory = pack_entry("Root Entry", 5, 1, _END_OF_CHAIN, 0)
    directory += pack_entry("Workbook", 2, _FREE_SECTOR, 2, 4096)
    sectors = header.ljust(512, b"\xff"), struct.pack("<128I", *fat), directory.ljust(512, b"\0")
    path.write_bytes(b"".join(sectors) + stream)


WRITERS = {"xlsx": write_xlsx, "ods": write_ods, "xlsb": write_xlsb, "xls": write_xls}
