"""A GPU for machines that have none: a double of CuPy and cuBLAS, whose kernels run on fibers."""
