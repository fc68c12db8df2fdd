"""The CUDA back end. Only `driver` and `library` know CuPy."""
