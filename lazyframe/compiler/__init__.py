"""From a graph to a program of kernels, which no particular back end decides."""
