"""What someone types into a search box: words, and filters such as `tag:work` among them."""

from dataclasses import dataclass, field

from minutebook_events.chat.metadata import tag_id
from minutebook_events.errors import Refusal

LONGEST_SEARCH, MOST_WORDS = 10_000, 100

LOOSE_TEXT = "loose_text"
"""The key of a chat's extras that the core reads: text that its door shows outside any message. It is searched."""

_SWITCHES = ("archived", "pinned", "shared")


@dataclass
class SearchText:
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    untagged: bool = False
    folder_names: list[str] = field(default_factory=list)
    switches: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "SearchText":
        """Whatever is not a whole filter, such as `pinned:soon` or `https://`, is a word."""
        if len(text) > LONGEST_SEARCH or len(terms := dict.fromkeys(text.split())) > MOST_WORDS:
            message = f"A search can have {MOST_WORDS} words, and {LONGEST_SEARCH:,} characters."
            raise Refusal("invalid_request", message, param="search")
        search = cls()
        for term in terms:
            search._read(term)
        return search

    def _read(self, term: str) -> None:
        name, _, value = term.lower().partition(":")
        if name == "tag" and value == "none":
            self.untagged = True
        elif name == "tag" and value:
            self.tags.append(tag_id(value))
        elif name == "folder" and value:
            self.folder_names.append(value)
        elif name in _SWITCHES and value in ("true", "false"):
            self.switches[name] = value == "true"
        else:
            self.words.append(term)
