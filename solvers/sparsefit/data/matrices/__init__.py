"""Files that hold a matrix as it is: NumPy, SciPy sparse, Matrix Market and svmlight."""
