# Rscript coxph.R TABLE TIES: print coxph's coefficients, then the gain in its log partial likelihood.
# The table's columns are time, event, stratum, weight, and then the features.
library(survival)

arguments <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.csv(arguments[1], header = FALSE))
fit <- coxph(
  Surv(table[, 1], table[, 2]) ~ table[, -(1:4)] + strata(table[, 3]),
  weights = table[, 4], ties = arguments[2], robust = FALSE,
  control = coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100, timefix = FALSE)
)
cat(sprintf("%.17g", c(coef(fit), diff(fit$loglik))), sep = "\n")
