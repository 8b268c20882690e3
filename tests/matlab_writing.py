"""Write MAT-files of version 7.3, and objects in version 5, which neither SciPy nor Octave does."""

import struct

import h5py
import numpy as np
from scipy import io, sparse

CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}


def _stored(values):
    if values.dtype.kind != "c":
        return values.astype(np.uint8) if values.dtype == bool else values
    parts = np.empty(values.shape, [("real", values.real.dtype), ("imag", values.real.dtype)])
    parts["real"], parts["imag"] = values.real, values.imag
    return parts


def _write_variable(file, name, value, storage):
    if isinstance(value, str):
        node, kind = file.create_dataset(name, data=np.array([list(value.encode())], "u2").T), "char"
    elif isinstance(value, dict):
        node, kind = file.create_group(name), "struct"
        for field, own in value.items():
            _write_variable(node, field, own, storage)
    elif isinstance(value, list):
        contents = file.require_group("#refs#").create_dataset(name, data=value)
        node, kind = file.create_dataset(name, data=[[contents.ref]], dtype=h5py.ref_dtype), "cell"
    else:
        kind = CLASSES.get(value.real.dtype.name, value.real.dtype.name)
        if sparse.issparse(value):
            value, node = sparse.csc_array(value), file.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["jc"] = value.indptr.astype(np.uint64)
            if value.nnz:
                node["ir"], node["data"] = value.indices.astype(np.uint64), _stored(value.data)
        elif not value.size:
            node = file.create_dataset(name, data=np.array(value.shape, np.uint64))
            node.attrs["MATLAB_empty"] = np.uint8(1)
        else:
            node = file.create_dataset(name, data=_stored(np.atleast_2d(value)).T, **storage.get(name, {}))
    node.attrs["MATLAB_class"] = np.bytes_(kind)


def save_7_3(path, variables, **storage):
    """Each keyword gives h5py's options for the variable of its name."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            _write_variable(file, name, value, storage)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path, variables, **storage):
    with h5py.File(path, "w") as file:
        for name, value in variables.items():
            file.create_dataset(name, data=value, **storage.get(name, {}))


def object_variable(name, kind):
    """The element with which a table, or any other object, starts."""

    def element(number, content):
        return struct.pack("<II", number, len(content)) + content + bytes(-len(content) % 8)

    texts = (element(1, text.encode()) for text in (name, "MCOS", kind))
    return element(14, element(6, struct.pack("<II", 17, 0)) + b"".join(texts))


WRITERS = {
    "v4.mat": lambda path, variables: io.savemat(path, variables, format="4"),
    "v6.mat": io.savemat,
    "v7.mat": lambda path, variables: io.savemat(path, variables, do_compression=True),
    "v73.mat": save_7_3,
    "data.h5": save_hdf5,
    "data.npz": lambda path, variables: np.savez(path, **variables),
}
