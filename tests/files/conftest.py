import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from sparsefit.data.reading import read_dataset, read_new_rows
from sparsefit.dataset import InputOptions
from sparsefit.design.shards import Shards
from sparsefit.errors import InputError


class Files:
    """Writes files to a temporary folder and reads them back."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="data.csv"):
        """Save text, bytes, an array, or a dict of columns or arrays in the format of the name."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".npy":
            np.save(path, content)
        elif path.suffix == ".npz":
            np.savez(path, **content)
        elif path.suffix == ".parquet":
            parquet.write_table(pa.table(content), path, row_group_size=100)
        else:
            table = pa.table(content)
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table)
        return str(path)

    def read(self, content, name="data.csv", limit=None, **options):
        return read_dataset(self.write(content, name), InputOptions(**options), limit)

    def error(self, *arguments, **options):
        with pytest.raises(InputError) as caught:
            self.read(*arguments, **options)
        return str(caught.value)

    def new_rows(self, dataset, content, name="new.csv", **options):
        (rows,) = read_new_rows(self.write(content, name), dataset.encoding, InputOptions(**options))
        return rows

    @classmethod
    def dense(cls, matrix):
        if isinstance(matrix, Shards):
            return np.vstack([cls.dense(block) for part in matrix.parts for block in part.blocks()])
        return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
