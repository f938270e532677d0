"""The order in which other models stand in for one."""

from minutebook_settings.models import Models


def fallbacks_of(models: Models, name: str) -> list[str]:
    """Each fallback is followed by its own. Raises ValueError for an unknown name, or a circle."""
    order: dict[str, None] = {}

    def visit(path: tuple[str, ...]) -> None:
        for wanted in models[path[-1]].fallbacks:
            if (found := _named(models, wanted)) is None:
                raise ValueError(f"{path[-1]!r} falls back to {wanted!r}, which is not a configured model")
            if models[found].task != "chat":
                raise ValueError(f"{path[-1]!r} falls back to {wanted!r}, which is not a chat model")
            if found in path:
                raise ValueError(f"fallbacks go in a circle: {', '.join((*path[path.index(found) :], found))}")
            if found not in order:
                order[found] = None
                visit((*path, found))

    visit((name,))
    return list(order)


def with_sound_fallbacks(models: Models) -> Models:
    for name in models:
        fallbacks_of(models, name)
    return models


def _named(models: Models, wanted: str) -> str | None:
    """The alias `*` does not count, since it would hide a misspelling."""
    return wanted if wanted in models else next((name for name, each in models.items() if wanted in each.aliases), None)
