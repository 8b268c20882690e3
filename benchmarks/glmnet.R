# Serves glmnet.py: for each line of settings on stdin, fits the arrays in the folder and prints the seconds.
suppressMessages(library(glmnet))
folder <- commandArgs(trailingOnly = TRUE)[1]

read_array <- function(name, type = "double", size = 8) {
  path <- file.path(folder, name)
  readBin(path, type, file.size(path) / size, size)
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  setting <- eval(parse(text = line))
  if (setting$reload) {
    y <- drop(matrix(read_array("y"), setting$rows))
    if (setting$family == "cox") y <- survival::Surv(y[, 1], y[, 2])
    offset <- if (setting$exposure) read_array("offset")
    folds <- if (setting$cv) read_array("folds")
    x <- read_array("values")
    if (setting$sparse) {
      x <- sparseMatrix(i = read_array("indices", "integer", 4), p = read_array("indptr", "integer", 4),
                        x = x, dims = c(setting$rows, setting$columns), index1 = FALSE)
    } else {
      dim(x) <- c(setting$rows, setting$columns)
    }
  }
  lambda <- if (!setting$own_grid) read_array("lambda")
  glmnet.control(factory = TRUE)
  if (!setting$own_grid) glmnet.control(fdev = 0, devmax = 1, mnlam = 1e6, mxitnr = 1000)
  solve <- if (setting$cv) function(...) cv.glmnet(..., foldid = folds) else glmnet
  invisible(gc())
  started <- Sys.time()
  fit <- solve(x, y, family = setting$family, alpha = setting$alpha, lambda = lambda, maxit = 1e8,
               thresh = setting$thresh, lower.limits = if (setting$positive) 0 else -Inf,
               intercept = setting$intercept == 1, standardize = setting$standardize == 1,
               offset = offset, type.gaussian = setting$updates, type.multinomial = setting$labels)
  seconds <- as.numeric(Sys.time() - started, units = "secs")
  if (setting$cv) {
    writeBin(unname(c(fit$lambda, fit$cvm)), file.path(folder, "curve"))
    fit <- fit$glmnet.fit
  }
  # For each lambda: each output's intercept and coefficients.
  betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercepts <- matrix(if (is.null(fit$a0)) 0 else fit$a0, length(betas), length(fit$lambda))
  outputs <- lapply(seq_along(betas), function(k) rbind(intercepts[k, ], as.matrix(betas[[k]])))
  writeBin(as.vector(do.call(rbind, outputs)), file.path(folder, "coef"))
  cat(seconds, "\n")
  flush(stdout())
}
