"""What Arrow's decoder holds while it reads a Parquet file: a dictionary and a page of each column.

The metadata does not give their sizes, which differ tenfold among writers. So the largest chunk of each kind
is decoded, and stands for the others.
"""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any

import pyarrow as pa

# The most for a chunk: a dictionary and a page of 1 MB each, several times over.
_CHUNK_BYTES, _COPIES = 2 << 20, 3.5
_RESIDENT_SHARE = 2  # of the bytes that Arrow allocates; 1.2 to 2.0 measured
_TRIAL_ROWS, _TRIAL_BATCHES = 1 << 13, 1 << 7


def decoder_bytes(file: Any, groups: Iterable[int], stored_names: Collection[str]) -> int:
    """The most for any one of these row groups."""
    chunks = {group: _chunks(file.metadata.row_group(group), stored_names) for group in groups}
    by_size = sorted(
        ((group, chunk) for group, own in chunks.items() for chunk in own),
        key=lambda pair: pair[1].total_uncompressed_size,
    )
    largest = {_kind(chunk): (group, chunk) for group, chunk in by_size}
    held = {kind: _held(file, group, chunk) for kind, (group, chunk) in largest.items()}

    def needed(chunk: Any) -> float:
        return min(_COPIES * chunk.total_uncompressed_size, held[_kind(chunk)])

    return int(max((sum(map(needed, own)) for own in chunks.values()), default=0))


def _chunks(group: Any, stored_names: Collection[str]) -> list[Any]:
    chunks = (group.column(leaf) for leaf in range(group.num_columns))
    return [chunk for chunk in chunks if chunk.path_in_schema in stored_names]


def _kind(chunk: Any) -> tuple[str, bool]:
    return chunk.physical_type, chunk.has_dictionary_page


def _held(file: Any, group: int, chunk: Any) -> float:
    """Text is not tried, since no column of it stands for another."""
    if chunk.physical_type == "BYTE_ARRAY":
        return _COPIES * _CHUNK_BYTES
    before = pa.total_allocated_bytes()
    batches = islice(file.iter_batches(_TRIAL_ROWS, [group], [chunk.path_in_schema]), _TRIAL_BATCHES)
    most: int = max((pa.total_allocated_bytes() for _ in batches), default=before)
    return _RESIDENT_SHARE * max(most - before, 0)
