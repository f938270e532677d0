import pytest

from minutebook_settings import ConfigError
from minutebook_settings.toolkits import ImagesSettings, SearchSettings
from minutebook_tools.base import ToolError
from minutebook_tools.toolkits.images import open_images
from minutebook_tools.toolkits.search import open_search
from tests.toolkits.conftest import FakeRunningCall
from tests.toolkits.servers import KEY, ScriptedToolServers


async def test_searxng_results_are_cited_once_each_and_only_if_they_are_pages(web):
    async with open_search(SearchSettings(provider="SearXNG", url=web.url)) as toolkit:
        told = await (call := FakeRunningCall()).told(toolkit, "web_search", query="tea & cake #1")
        assert web.seen[-1].query == {"q": "tea & cake #1", "format": "json"}
        assert [page.title for page in call.shown] == ["Tea & cake", "Pots"]
        assert told.startswith("[1] Tea & cake\nhttps://example.org/tea\nSteep it.")
        await (call := FakeRunningCall(allowed_domains=["example.com"])).told(toolkit, "web_search", query="tea")
        assert [page.title for page in call.shown] == ["Pots"]


async def test_brave_is_asked_with_its_token(web):
    async with open_search(SearchSettings(provider="brave", url=web.url, api_key_env="TOOL_KEY")) as toolkit:
        assert await FakeRunningCall().told(toolkit, "web_search", query="bee") == "[1] B\nhttps://example.org/b\nA bee"
    assert (web.seen[-1].query, web.seen[-1].headers["x-subscription-token"]) == ({"q": "bee", "count": "5"}, KEY)


async def test_a_missing_key_stops_the_service_from_starting(web):
    with pytest.raises(ConfigError, match="NO_SUCH_KEY"):
        await open_search(SearchSettings(provider="brave", url=web.url, api_key_env="NO_SUCH_KEY")).__aenter__()


@pytest.fixture
async def images(web):
    async with open_images(ImagesSettings(url=f"{web.url}/v1", model="brush", api_key_env="TOOL_KEY")) as toolkit:
        yield toolkit


async def test_an_image_is_previewed_and_then_stored(web, images):
    await (call := FakeRunningCall(size="64x64")).told(images, "image_generation", prompt="A cat")
    assert [(event.preview, event.done) for event in call.events[1:]] == [
        ((0, 2), False),
        ((1, 2), False),
        (None, True),
    ]
    assert len({image.id for image in call.shown}) == 1
    assert call.files[-1] == ("image/png", b"\x89PNG\r\n\x1a\nwhole")
    assert web.seen[-1].body.items() >= {"model": "brush", "size": "64x64", "prompt": "A cat"}.items()


@pytest.mark.parametrize(("prompt", "cause"), [("refuse", r"400\. Not with \[hidden\]"), ("page", "not a PNG")])
async def test_an_images_server_that_fails_gives_its_cause_without_the_key(images, prompt, cause):
    with pytest.raises(ToolError, match=cause):
        await FakeRunningCall().told(images, "image_generation", prompt=prompt)


async def test_a_link_to_an_image_on_another_server_is_not_followed(images):
    with ScriptedToolServers() as other, pytest.raises(ToolError, match="another address"):
        await FakeRunningCall().told(images, "image_generation", prompt=f"{other.url}/cat.png")
    assert other.seen == []
