"""Tell a file's format from its first bytes, its name and `--input-format`."""

import re

from sparsefit.data.messages import quoted
from sparsefit.data.source import Source
from sparsefit.errors import InputError

INPUT_FORMATS = ("csv", "tsv", "parquet", "arrow", "npz", "npy", "mtx", "svmlight")
TABLE_FORMATS = ("csv", "tsv", "parquet", "arrow")

_ALIASES = {"libsvm": "svmlight", "feather": "arrow"}
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\x00|\xff\xff\xff\xff",
    "mtx": rb"(\xef\xbb\xbf)?%%MatrixMarket",
}
_SUFFIXES = {
    "svmlight": "svm|svmlight|libsvm",
    "csv": "csv|tsv",
    "parquet": "parquet|parq|pq",
    "arrow": "arrow|feather|ipc",
    "npz": "npz",
    "npy": "npy",
    "mtx": "mtx",
}
_SVMLIGHT_START = rb"(?:#.*\n|\s|[-+.\deE]++[ \t\r]*+\n)*+[-+.\deE]+[ \t]+(?:qid|\d+):[-+.\deE]+\s"
_FOREIGN = {
    "a spreadsheet": rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)",
    "a Python pickle, which could run code if loaded": rb"\x80[\x02-\x05]",
    "an HDF5 or MATLAB file": rb"\x89HDF|MATLAB \d",
    "an R data file": rb"RD[XA]\d\n|X\n\x00",
    "JSON": rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[\s*[-\d]',
    "a web page or XML": rb"\s*<(\?xml|!(?i:doctype)|html)",
}


def detect_format(source: Source, given: str | None = None) -> str:
    with source.open() as (content, _):
        start = content.read(4096)
    if not start:
        raise InputError(f"{source.name}: is empty. Check the step that wrote it.")
    if given:
        kind = _ALIASES.get(given.lower(), given.lower())
        if kind not in INPUT_FORMATS:
            raise InputError(f"--input-format {quoted(given)}: choose one of {', '.join(INPUT_FORMATS)}.")
        return kind
    for description, signature in _FOREIGN.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{source.name}: is {description}. Save the data as CSV, Parquet or .npz.")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return kind
    for kind, suffixes in _SUFFIXES.items():
        if re.search(rf"\.({suffixes})(\.gz|\.bz2|\.xz)?$", source.name, re.IGNORECASE):
            return kind
    return "svmlight" if re.match(_SVMLIGHT_START, start) else "csv"
