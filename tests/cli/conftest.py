import pytest

from tests.cli.stack import Stack

AWKWARD_FOLDER = f"{'deep/' * 25}a $folder's näme"


@pytest.fixture(scope="package")
def shared(tmp_path_factory, upstream):
    """A running stack that tests leave as they found it, in a closed folder too deep for a socket's path."""
    with Stack(tmp_path_factory.mktemp("shared"), AWKWARD_FOLDER) as stack:
        yield stack.up("--upstream", upstream.url)


@pytest.fixture
def stack(tmp_path):
    """A data folder in which nothing has run yet."""
    with Stack(tmp_path) as stack:
        yield stack
