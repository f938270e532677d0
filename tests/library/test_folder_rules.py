import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.folders import (
    DEEPEST,
    AnnotateFolder,
    CreateFolder,
    DeleteFolder,
    MoveFolder,
    RenameFolder,
    decide,
    evolve,
)

OWNER = Actor(kind="account", id="owner")


def after(*commands, folders=None):
    for command in commands:
        folders = evolve(folders, decide(command, folders, OWNER), datetime.now(UTC))
    return folders


def line(prefix, depth):
    return [CreateFolder(f"{prefix}{n}", prefix, f"{prefix}{n - 1}" if n else None) for n in range(depth)]


@pytest.mark.parametrize("twin", ["STRASSE É", " straße e\u0301 "])
def test_siblings_cannot_share_a_name_in_any_case(twin):
    folders = after(CreateFolder("a", "Straße é"), CreateFolder("b", "Other"), CreateFolder("c", twin, "b"))

    for command in (CreateFolder("d", twin), RenameFolder("b", twin), MoveFolder("c", None)):
        with pytest.raises(Refusal, match="already exists"):
            decide(command, folders, OWNER)
    assert after(RenameFolder("a", twin), folders=folders).folder("a").name == twin.strip()
    assert after(MoveFolder("c", None, "Free"), folders=folders).folder("c").parent_id is None


def test_a_move_counts_the_depth_of_what_is_moved():
    folders = after(*line("a", DEEPEST - 1), *line("b", 2))

    with pytest.raises(Refusal, match="nested"):
        decide(MoveFolder("b0", f"a{DEEPEST - 2}"), folders, OWNER)
    assert len(after(MoveFolder("b0", f"a{DEEPEST - 3}"), folders=folders).path("b1")) == DEEPEST


def test_a_command_that_changes_nothing_records_nothing():
    create = CreateFolder("a", "A", extras={"open": True})

    for command in (create, RenameFolder("a", "A"), MoveFolder("a", None), AnnotateFolder("a", {"open": True})):
        assert decide(command, after(create), OWNER) == []


@pytest.mark.parametrize("seed", range(5))
def test_any_commands_leave_a_tree_whose_siblings_differ(seed):
    chance, folders = random.Random(seed), after(CreateFolder("0", "a"))
    for step in range(1, 300):
        some, parent = (chance.choice([*folders.all, other]) for other in ("missing", None))
        name = chance.choice("aAbBcCdD")
        creations = [CreateFolder(str(step), name, parent)] * 3
        command = chance.choice(
            [*creations, RenameFolder(some, name), MoveFolder(some, parent), DeleteFolder(some, True)]
        )
        with suppress(Refusal):
            folders = after(command, folders=folders)

        paths = {tuple(folder.name.lower() for folder in folders.path(id)) for id in folders.all}
        assert len(paths) == len(folders.all)
