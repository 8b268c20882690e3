# Serves stability_speed.py: the loop over halves with glmnet. Prints its seconds, then each feature's count.
quota <- read_array("quota")
halves <- matrix(read_array("halves"), length(y))

loop <- function(count, ...) {
  counts <- numeric(ncol(x))
  for (half in seq_len(count)) {
    rows <- which(halves[, half] == 1)
    fit <- suppressWarnings(glmnet(x[rows, ], y[rows], family = family, ...))
    counts <- counts + (fit$beta[, max(which(fit$df <= quota))] != 0)
  }
  counts
}

# Each way to stop at the quota is tried on a few halves, and the fastest runs them all.
variants <- list(list(pmax = quota), list(dfmax = quota))
if (family == "gaussian") {
  variants <- c(lapply(variants, c, type.gaussian = "naive"), lapply(variants, c, type.gaussian = "covariance"))
}
timed <- function(variant, count) system.time(counts <<- do.call(loop, c(count, variant)))[["elapsed"]]
invisible(timed(variants[[1]], 1))
best <- variants[[which.min(sapply(variants, timed, count = 4))]]
cat(timed(best, ncol(halves)), counts, "\n")
