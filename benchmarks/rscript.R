# Serves rscript.py: reads x, y and their family from a folder, then runs a script.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)

read_array <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}

y <- read_array("y")
family <- if (read_array("is_logistic")) "binomial" else "gaussian"
x <- read_array("values")
if (file.exists(file.path(arguments[1], "indptr"))) {
  starts <- read_array("indptr")
  x <- sparseMatrix(i = read_array("indices"), p = starts, x = x,
                    dims = c(length(y), length(starts) - 1), index1 = FALSE)
} else {
  dim(x) <- c(length(y), length(x) / length(y))
}
source(arguments[2])
