"""Runs the checks on a real GPU, graphs and all. A bare GPU host may have no pytest, so this does without."""

import os
import sys
import traceback
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from minutebook_engine.loading import load_engine
from minutebook_engine.messages import EngineOptions
from tests.engine.gpu import checks
from tests.engine.support import SHAPES, overlapping_requests, run_ids, write_checkpoint


def the_engine_chooses_the_kernels_by_itself(rig):
    engine = load_engine(EngineOptions(str(write_checkpoint(rig.folder))))
    assert (engine.loaded.backend, engine.loaded.notices) == ("triton", ())
    requests = overlapping_requests(300)
    assert [len(reply) for reply in run_ids(engine, requests)] == [request.max_tokens for request in requests]


CHECKS = {
    **{
        f"logits match torch: {shape}, batch {len(lengths)}": partial(
            checks.logits_match_torch, shape=shape, lengths=lengths
        )
        for shape in SHAPES
        for lengths in ([200], [2, 16, 17, 70, 250], [3 + index % 9 for index in range(128)])
    },
    **{
        check.__name__.replace("_", " "): check
        for check in (
            checks.every_token_reaches_its_own_request,
            checks.nan_harms_no_neighbour,
            checks.the_self_check_passes,
            checks.the_device_draws_what_the_host_draws,
            the_engine_chooses_the_kernels_by_itself,
        )
    },
}


def passes(name, check, dtype):
    try:
        with TemporaryDirectory() as folder:
            check(checks.GpuSetup(Path(folder), "cuda:0", dtype))
    except Exception:
        traceback.print_exc()
        print(f"FAILED  {dtype}  {name}")
        return False
    print(f"passed  {dtype}  {name}")
    return True


if __name__ == "__main__":
    if not torch.cuda.is_available() or os.environ.get("TRITON_INTERPRET") == "1":
        sys.exit(f"These checks need a CUDA device, and TRITON_INTERPRET unset. This is torch {torch.__version__}.")
    results = [passes(name, check, dtype) for dtype in ("bfloat16", "float16") for name, check in CHECKS.items()]
    sys.exit(not all(results))
