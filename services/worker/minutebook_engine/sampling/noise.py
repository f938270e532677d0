"""Gumbel noise as a pure function of seed, position and token, so that any worker draws the same reply.

The token with the highest score plus noise is a fair sample. Unlike a search in cumulative probabilities, that choice
rarely moves when the logits differ in their last bits, as they do between batches and between devices.
"""

import struct
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray


def noise_key(seed: int, position: int) -> tuple[int, int]:
    """Two signed 32-bit words."""
    first, second = struct.unpack("<ii", blake2b(b"%x %x" % (seed, position), digest_size=8).digest())
    return first, second


def gumbel(key: tuple[int, int], tokens: NDArray[np.uint32]) -> NDArray[np.float32]:
    first, second = np.array(key, np.int32).view(np.uint32)
    bits = (tokens + first) * np.uint32(0x9E3779B1)
    bits ^= bits >> 16
    bits ^= second
    bits *= np.uint32(0x85EBCA6B)
    bits ^= bits >> 13
    bits *= np.uint32(0xC2B2AE35)
    # The top 23 bits and a half fit a float32 exactly, and so never give 0 or 1.
    uniform = ((bits >> 9).view(np.int32).astype(np.float32) + np.float32(0.5)) * np.float32(2**-23)
    noise: NDArray[np.float32] = -np.log(-np.log(uniform))
    return noise
