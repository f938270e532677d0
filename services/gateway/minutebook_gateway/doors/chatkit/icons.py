"""The icons that the component knows. An event with any other name in it is not valid."""

_BUILT_IN = frozenset(
    """
    agent analytics atom batch bolt book-clock book-closed book-open bug calendar chart check check-circle
    check-circle-filled chevron-left chevron-right circle-question clock compass confetti cube desktop document dot
    dots-horizontal dots-vertical empty-circle external-link globe images info keys lab lifesaver lightbulb mail map-pin
    maps mobile name notebook notebook-pencil page-blank phone play plus profile profile-card reload search
    settings-slider sparkle sparkle-double square-code square-image square-text star star-filled suitcase user wreath
    write write-alt write-alt2
    """.split()  # noqa: SIM905
)


def icon(name: str | None) -> str | None:
    return name if name and (name in _BUILT_IN or name.startswith(("lucide:", "vendor:"))) else None
