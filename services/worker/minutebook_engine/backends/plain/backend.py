import torch
from torch.nn.functional import linear

from minutebook_engine.backends.base import Backend
from minutebook_engine.backends.plain.model import Model
from minutebook_engine.backends.plain.operations import TorchOperations
from minutebook_engine.sampling.sampler import Floats
from minutebook_engine.scheduling.batch import Batch
from minutebook_engine.scheduling.capacity import Capacity


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, model: Model, capacity: Capacity) -> None:
        self.device, self.capacity = str(model.device), capacity
        self.model = model
        self.cache = model.new_cache(capacity.pages)
        self._logits = torch.empty(0)

    def forward(self, batch: Batch) -> None:
        tokens, picks = (torch.as_tensor(values, device=self.device) for values in (batch.tokens, batch.picks))
        with torch.inference_mode():
            hidden = self.model.forward(TorchOperations(self.model, batch), tokens, picks, self.cache)
            self._logits = linear(hidden, self.model.head)

    def logits(self) -> Floats:
        return self._logits.float().cpu().numpy()
