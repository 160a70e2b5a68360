"""Training on Spark. Workers run Palate's own kernels on blocks of rows, and Spark schedules them."""
