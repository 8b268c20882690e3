"""Files that hold a matrix as it is: NumPy, MATLAB, HDF5, SciPy sparse, Matrix Market and svmlight."""
