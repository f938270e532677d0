"""bubblewrap, for the tests of the shell. minutebook itself never fetches it."""

import os
import shutil
from functools import partial

from minutebook_cli.programs.cache import cached
from minutebook_cli.programs.conda import install_conda_package


def path_with_bubblewrap():
    path = os.environ.get("PATH", os.defpath)
    if shutil.which("bwrap"):
        return path
    return f"{path}{os.pathsep}{cached('bubblewrap', partial(install_conda_package, 'bubblewrap >=0.8')) / 'bin'}"
