"""One C call a step: int8 weights, int16 activations and a float16 cache. Nothing here imports torch."""
