import gc

import torch

from minutebook_engine.backends.base import Backend, Draws
from minutebook_engine.backends.cuda.inputs import Bucket, InputBuffers
from minutebook_engine.backends.cuda.operations import TritonOperations
from minutebook_engine.backends.cuda.sampler import DeviceSampler
from minutebook_engine.backends.plain.model import Model
from minutebook_engine.sampling.sampler import Floats
from minutebook_engine.scheduling.batch import Batch
from minutebook_engine.scheduling.capacity import Capacity
from minutebook_engine.scheduling.sequence import Sequence


class TritonBackend(Backend):
    """Nothing in `forward` or `sample` waits for the device's current step."""

    name = "triton"
    runs_ahead = True

    def __init__(self, model: Model, capacity: Capacity) -> None:
        self.device, self.capacity = str(model.device), capacity
        self.model = model
        self.cache = model.new_cache(capacity.pages)
        self._inputs = InputBuffers(model.config, capacity, model.device)
        self._sampler = DeviceSampler(capacity.slots, model.config.vocabulary, model.device)
        self._logits = model.head.new_zeros(capacity.slots, model.config.vocabulary)
        self._picks = 0
        self._graphs = self._record_graphs() if model.device.type == "cuda" else {}

    def forward(self, batch: Batch) -> None:
        bucket, self._picks = self._inputs.stage(batch), len(batch.picks)
        if self._graphs:
            self._graphs[bucket].replay()
        else:
            self._compute(bucket)

    def logits(self) -> Floats:
        return self._logits[: self._picks].float().cpu().numpy()

    def sample(self, rows: dict[int, Sequence]) -> Draws:
        return self._sampler.sample(self._logits, rows)

    def _compute(self, bucket: Bucket) -> None:
        """The work that a CUDA graph records. It may depend on the bucket, but not on any value in the buffers."""
        inputs = self._inputs.views(bucket)
        tokens = torch.where(inputs.tokens < 0, self._sampler.newest[(~inputs.tokens).clamp_min(0)], inputs.tokens)
        hidden = self.model.forward(TritonOperations(self.model, inputs), tokens, inputs.picks, self.cache)
        torch.mm(hidden, self.model.head.T, out=self._logits[: len(hidden)])

    def _record_graphs(self) -> dict[Bucket, torch.cuda.CUDAGraph]:
        """Records a graph for each bucket.

        The largest goes first, so that the rest fit into its memory. The inputs are still all padding.
        """
        gc.collect()  # Freeing another back end's graphs in mid-recording would spoil it.
        graphs, memory = {}, torch.cuda.graph_pool_handle()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for bucket in sorted(self._inputs.buckets, reverse=True):
                self._compute(bucket)  # Compiles the kernels, which must not happen while recording.
                graphs[bucket] = torch.cuda.CUDAGraph()
                graphs[bucket].capture_begin(memory)
                try:
                    self._compute(bucket)
                finally:
                    graphs[bucket].capture_end()
        torch.cuda.synchronize()
        return graphs
