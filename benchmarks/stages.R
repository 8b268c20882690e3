# Serves stages.py: prints the seconds of cv.glmnet, plain, with adaptive weights and with refits, and of a path with BIC.
folds <- read_array("folds")

# As in sparsefit, each fold takes its weights from a first fit to its own training rows.
adaptive_path <- function(rows, ...) {
  first <- glmnet(x[rows, ], y[rows], family = family, nlambda = 8)
  sizes <- abs(first$beta[, ncol(first$beta)]) * sqrt(colMeans(x[rows, ]^2) - colMeans(x[rows, ])^2)
  glmnet(x[rows, ], y[rows], family = family, penalty.factor = 1 / sizes, ...)
}

adaptive <- function() {
  whole <- adaptive_path(folds > 0, lambda.min.ratio = if (nrow(x) < ncol(x)) 1e-4 else 1e-6)
  for (fold in unique(folds)) predict(adaptive_path(folds != fold, lambda = whole$lambda), x[folds == fold, ])
}

by_bic <- function() {
  path <- glmnet(x, y, family = family)
  fits <- if (family == "gaussian") length(y) * log(deviance(path)) else deviance(path)
  which.min(fits + log(length(y)) * path$df)
}

search <- function(...) cv.glmnet(x, y, family = family, foldid = folds, ...)
seconds <- function(work) system.time(suppressWarnings(work))[["elapsed"]]
invisible(cv.glmnet(x[, 1:2], y, family = family, foldid = folds, nlambda = 3))  # loads what it needs
cat(seconds(search()), seconds(adaptive()), seconds(search(relax = TRUE, gamma = 0)), seconds(by_bic()), "\n")
