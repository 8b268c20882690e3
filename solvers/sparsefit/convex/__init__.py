"""The lasso and the group lasso: a working-set engine, its inner solvers, and the textbook iterations."""
