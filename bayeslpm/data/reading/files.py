"""From a path to text: archives, workbooks, limits, and formats that are refused by name."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from bayeslpm.runtime.limits import require_memory

MOST_BYTES = 1_000_000_000
# The peak while reading an edge list, for each byte of its text.
_MEMORY_FOR_A_BYTE = 8
_PIECE = 1 << 24
_COMPRESSED: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_REFUSED = {
    "R's RData or RDS": rb"RD[ABX][23]\n|[ABX]\n\0\0",
    "MATLAB": rb"MATLAB \d",
    "HDF5 or netCDF (bayeslpm.load opens a saved fit)": rb"\x89HDF|CDF[\x01\x02]",
    "Parquet": rb"PAR1[\0-\x1f]",
    "Arrow or Feather": rb"ARROW1|FEA1[\0-\x1f]",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x02-\x05]",
    "Stata": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
    "SPSS": rb"\$FL[23]",
    "SQLite": rb"SQLite format",
    "PDF": rb"%PDF-",
    "RTF": rb"\{\\rtf",
    "graph-tool": "⛾ gt".encode(),
    "tar (unpack it first)": rb"(?s).{257}ustar",
    "Zstandard, 7z or RAR (unpack it first)": rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a",
}
_REFUSED_TEXT = {
    "JSON": r'\s*(\{\s*"|\[\s*[\[{])',
    "Graphviz DOT": r"(?i)(?>\s|(//|#).*|/\*[\s\S]*?\*/)*(strict\s+)?(di)?graph\b[^\[,;]{0,80}\{",
    "GDF": r"(?i)\s*nodedef>",
    "NetDraw's VNA": r"(?i)\s*\*(node|tie) (data|properties)",
    "LEDA": r"(#.*\n)*LEDA\.GRAPH",
    "Tulip": r"\s*\(tlp\b",
    "DIMACS": r"(c.*\n)*p \w+ \d+ \d+",
    "graph6": r">>(di)?(graph|sparse)6<<",
    "HTML, or XML other than GraphML and GEXF": r"(?i)\s*<(\?xml|!doctype|html|table|graph\b)",
}
_REFUSED_SUFFIXES = {
    **dict.fromkeys([".##h", ".##d"], "UCINET's own (export it as DL)"),
    **dict.fromkeys([".g6", ".s6"], "graph6"),
    ".lgl": "LGL",
    ".metis": "METIS",
    ".gephi": "Gephi project",
    ".cys": "Cytoscape session",
    ".npz": "NumPy",
    ".docx": "Word",
    ".numbers": "Apple Numbers",
    ".sas7bdat": "SAS",
}


@dataclass(frozen=True)
class Part:
    """A file, a member of an archive or a sheet. `read` gives UTF-8, with plain line ends."""

    name: str
    read: Callable[[], bytes]
    separator: str | None = None
    has_one_column: bool = False


def parts_of(path: Path, encoding: str, cleanup: ExitStack) -> list[Part]:
    """What the file holds. It stays open until `cleanup` ends."""
    return _parts(cleanup.enter_context(path.open("rb")), path.name, path.stat().st_size, encoding)


def _parts(file: Any, name: str, size: int, encoding: str) -> list[Part]:
    if suffix := _REFUSED_SUFFIXES.get(Path(name).suffix.lower()):
        raise _refusal(name, suffix)
    start = file.peek(8)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return _sheets(file, name, size)
    if not start.startswith(b"PK\x03\x04"):
        return [Part(name, partial(_text, file, name, size, encoding))]
    try:
        archive = zipfile.ZipFile(file)
        members = [
            x for x in archive.infolist() if not re.search(r"(^|/)(\.|__MACOSX|$)", x.filename)
        ]
        if _WORKBOOK_PARTS & set(archive.namelist()):
            return _sheets(file, name, sum(x.file_size for x in members))
        if len(members) == 1 and not name.startswith("/"):
            return _parts(
                archive.open(members[0]), f"/{members[0].filename}", members[0].file_size, encoding
            )
        return [Part(x.filename, partial(_member, archive, x, encoding)) for x in members]
    except (zipfile.BadZipFile, RuntimeError, NotImplementedError) as error:
        raise ValueError(
            f"{name} is a zip file that cannot be opened ({error}); unpack it."
        ) from None


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, encoding: str) -> bytes:
    return _text(archive.open(member), member.filename, member.file_size, encoding)


def _refusal(name: str, kind: str) -> ValueError:
    return ValueError(
        f"{name} has the format {kind}, which is not read. Export it as CSV or GraphML."
    )


def refuse_other_formats(name: str, start: str) -> None:
    for kind, pattern in _REFUSED_TEXT.items():
        if re.match(pattern, start):
            raise _refusal(name, kind)


def _require_room(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{name} is over 1 GB of text; load it as a sparse matrix.")
    require_memory(_MEMORY_FOR_A_BYTE * size, f"Reading {name}", "Load it as a sparse matrix.")


def _text(file: Any, name: str, size: int, encoding: str) -> bytes:
    _require_room(name, size)
    cleanup = ExitStack()
    try:
        for signature, opener in _COMPRESSED.items():
            file = opener(file) if re.match(signature, file.peek(8)) else file
        for kind, pattern in _REFUSED.items():
            if re.match(pattern, file.peek(512)):
                raise _refusal(name, kind)
        text, content = cleanup.enter_context(io.TextIOWrapper(file, encoding)), io.BytesIO()
        while piece := text.read(_PIECE):
            if "\0" in piece:  # No text has that, but UTF-16 read as UTF-8 is half zeros.
                raise UnicodeError
            content.write(piece.encode())
            if content.tell() > size:
                _require_room(name, content.tell())
    except UnicodeError:
        raise ValueError(
            f"{name} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            '`encoding`, such as "cp1252" or "utf-16".'
        ) from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"{name} is not whole ({error}); copy it again.") from None
    except LookupError:
        raise ValueError(f"There is no `encoding` called {encoding!r}.") from None
    finally:
        cleanup.close()
    return content.getvalue()


def _sheets(file: IO[bytes], name: str, size: int) -> list[Part]:
    _require_room(name, size)
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        shown = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(x, load_merged_cells=False) for x in shown]
    except CalamineError as error:
        raise ValueError(f"{name} cannot be read as a workbook ({error}); save it again.") from None
    return [Part(x.name, partial(_sheet_text, x), ",", x.width < 2) for x in sheets if x.height]


def _sheet_text(sheet: Any) -> bytes:
    def spell(cell: Any) -> Any:
        whole = isinstance(cell, float) and cell.is_integer()
        return int(cell) if whole else getattr(cell, "value", cell)  # An error has a value.

    rows, text = sheet.to_python(preserve_errors=True), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(spell, row) for row in rows)
    return text.getvalue().encode()
