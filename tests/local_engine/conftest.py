import json

import pytest
import pytest_asyncio

from minutebook_settings.models import LocalModel
from minutebook_worker.engines.local import LocalEngine
from minutebook_worker.engines.local.checkpoint import find_checkpoint
from minutebook_worker.engines.local.text_model import TextModel
from tests.local_engine.support import SMOL


@pytest.fixture(scope="session")
def smol():
    return find_checkpoint(LocalModel(checkpoint=SMOL))


@pytest.fixture(scope="session")
def text_model(smol):
    return TextModel(smol, None)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine(request):
    settings = {"threads": 1, "context_length": 1024, "device": "cpu"} | getattr(request.module, "MODEL", {})
    engine = LocalEngine(LocalModel(checkpoint=SMOL, **settings))
    await engine.start()
    yield engine
    await engine.stop()


@pytest.fixture
def altered(smol, tmp_path):
    """Makes a copy of the checkpoint. Each keyword names a file, with None to remove it or keys to set in it."""

    def alter(**changes):
        for file in smol.folder.iterdir():
            if file.stem not in changes:
                (tmp_path / file.name).symlink_to(file)
            elif changes[file.stem] is not None:
                (tmp_path / file.name).write_text(json.dumps(smol.json(file.name) | changes[file.stem]))
        return LocalModel(checkpoint=str(tmp_path), threads=1, context_length=256, device="cpu")

    return alter
