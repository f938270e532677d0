"""Triton kernels, replayed as CUDA graphs, one step ahead of the host."""
