"""Tell a file's format from its first bytes, its name and `--input-format`."""

import re
import zipfile

from sparsefit.data.messages import quoted
from sparsefit.data.source import Source
from sparsefit.errors import InputError

INPUT_FORMATS = ("csv", "tsv", "parquet", "arrow", "xlsx", "npz", "npy", "mat", "hdf5", "mtx", "svmlight")
TABLE_FORMATS = ("csv", "tsv", "parquet", "arrow", "xlsx")
WAV_START = rb"(RIFF|RIFX|RF64).{4}WAVE"

_ALIASES = {"libsvm": "svmlight", "feather": "arrow", "matlab": "mat", "h5": "hdf5"}
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\x00|\xff\xff\xff\xff",
    "mtx": rb"(\xef\xbb\xbf)?%%MatrixMarket",
    "mat": rb"MATLAB \d\.\d MAT-file|.{124}(\x00[\x01\x02]IM|[\x01\x02]\x00MI)",
    # A block of the user's own may come first.
    "hdf5": rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n",
}
_SUFFIXES = {
    "svmlight": "svm|svmlight|libsvm",
    "csv": "csv|tsv",
    "parquet": "parquet|parq|pq",
    "arrow": "arrow|feather|ipc",
    "npz": "npz",
    "npy": "npy",
    "mtx": "mtx",
    "hdf5": "h5|hdf5",
}
# Before Python 3.11.5, a group's `*+` keeps what its failed last try consumed. An atomic group does not.
_SVMLIGHT_START = rb"(?>(?:#.*\n|\s|[-+.\deE]++[ \t\r]*+\n)*)[-+.\deE]+[ \t]+(?:qid|\d+):[-+.\deE]+\s"
_FOREIGN_TABLES = {
    "an ORC file": rb"ORC[\x00-\x08\x0b\x0c\x0e-\x1f]|ORC\n.?[\x00-\x08]",
    "an Avro file": rb"Obj\x01",
    "an encrypted Parquet file": rb"PARE.{0,3}[\x00-\x08\x15]",
    "in version 1 of Feather": rb"FEA1\x00",
}
_FOREIGN = {
    **_FOREIGN_TABLES,
    "an old Excel file (.xls), or an Office file with a password": rb"\xd0\xcf\x11\xe0",
    "a Python pickle, which could run code if loaded": rb"\x80[\x02-\x05]",
    "a NetCDF 3 or HDF4 file": rb"CDF[\x01\x02\x05]|\x0e\x03\x13\x01",
    "an R data file": rb"RD[XAB]\d\n|X\n\x00\x00\x00[\x02\x03]",
    "a Stata file": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01[\x00-\x08]",
    "an SPSS file": rb"\$FL[23]@\(#\)",
    "a SAS file": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "a database": rb"SQLite format 3\x00|.{8}DUCK.\x00|\x00\x01\x00\x00Standard (Jet|ACE)",
    "sound or video": rb"fLaC\x00|OggS\x00|ID3[\x02-\x04]|\x00.{3}ftyp",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*",
    "a PDF file": rb"%PDF-\d",
    "an ARFF file": rb"(?:%[^\n]*+\n|\s)*+@(?i:relation)\s",
    "JSON": rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[\s*[-\d]',
    "a web page or XML": rb"\s*<(\?xml|!(?i:doctype)|html)",
}
_PACKED = {
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "compressed with LZ4": rb"\x04\x22\x4d\x18",
    "compressed with Snappy": rb"\xff\x06\x00\x00sNaPpY",
    "a 7z, RAR or tar archive": rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar(\x00|  \x00)",
}
# A zip archive is known by a member.
_FOREIGN_ARCHIVES = {
    "xl/workbook.bin": "a binary Excel file (.xlsb)",
    "mimetype": "an OpenDocument file",
    "Index/Document.iwa": "an Apple Numbers file",
    "[Content_Types].xml": "an Office document",
}
# Text uses a few of these at most, as separators or as the high bytes of UTF-16.
_CONTROL_BYTES = frozenset(range(32)) - frozenset(b"\t\n\r")
_REMEDY = "Save the data as CSV, Parquet, .xlsx or .npz."
_OCTAVE_BINARY, _OCTAVE_TEXT = b"Octave-1-", b"# Created by Octave"


def detect_format(source: Source, given: str | None = None) -> str:
    with source.open() as (content, raw):
        start, is_compressed = content.read(4096), content is not raw
    if not start:
        raise InputError(f"{source.name}: is empty. Check the step that wrote it.")
    if given:
        kind = _ALIASES.get(given.lower(), given.lower())
        if kind not in INPUT_FORMATS:
            raise InputError(f"--input-format {quoted(given)}: choose one of {', '.join(INPUT_FORMATS)}.")
        return kind
    signed = _first_match(_SIGNATURES, start)
    if re.match(WAV_START, start, re.DOTALL):
        raise InputError(
            f"{source.name}: is a WAV file, which is read only as a signal to fit with --dictionary."
        )
    if not signed and (description := _first_match(_FOREIGN, start)):
        raise InputError(f"{source.name}: is {description}. {_REMEDY}")
    if not signed and (description := _first_match(_PACKED, start)):
        raise InputError(f"{source.name}: is {description}. Unpack it first; gzip, bzip2 and xz are read.")
    is_named_mat = source.name.lower().endswith(".mat")
    if start.startswith(_OCTAVE_BINARY) or (is_named_mat and start.startswith(_OCTAVE_TEXT)):
        raise InputError(f"{source.name}: is in Octave's own format. Save it with -v7.")
    # Version 4 has no signature. What `save -ascii` writes under this name is a table.
    if not signed and is_named_mat and 0 in start[:4]:
        signed = "mat"
    if is_compressed and signed in ("parquet", "arrow", "npz", "mat", "hdf5"):
        raise InputError(f"{source.name}: is a binary file that was compressed as a whole. Unpack it first.")
    if signed:
        return _zip_format(source) if signed == "npz" else signed
    named = (
        kind
        for kind, ends in _SUFFIXES.items()
        if re.search(rf"(?i)\.({ends})(\.gz|\.bz2|\.xz)?$", source.name)
    )
    kind = next(named, "svmlight" if re.match(_SVMLIGHT_START, start) else "csv")
    is_binary = len(_CONTROL_BYTES.intersection(start)) > 12 and not re.match(
        rb"\xff\xfe|(\0\0)?\xfe\xff", start
    )
    if is_binary and kind in ("csv", "svmlight"):
        raise InputError(f"{source.name}: is a binary file of a kind that is not read. {_REMEDY}")
    return kind


def holds_typed_rows(source: Source) -> bool:
    """Whether it starts as a file of some binary format for tables does."""
    with source.open() as (content, _):
        start = content.read(16)
    return _first_match(_SIGNATURES, start) in TABLE_FORMATS or bool(_first_match(_FOREIGN_TABLES, start))


def _first_match(signatures: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, start, re.DOTALL)), None)


def _zip_format(source: Source) -> str:
    with source.reporting(), source.open_raw() as raw, zipfile.ZipFile(raw) as archive:
        members = archive.namelist()
    if "xl/workbook.xml" in members:
        return "xlsx"
    for member in filter(members.__contains__, _FOREIGN_ARCHIVES):
        raise InputError(f"{source.name}: is {_FOREIGN_ARCHIVES[member]}. {_REMEDY}")
    return "npz"
