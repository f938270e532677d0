"""How long the page takes to open a long chat, and how smoothly it draws a long reply.

python -m benchmarks.page.speed [--messages 2000] [--tokens 20000] [--rate 1000] [--repeats 5]
"""

import argparse
import random
import statistics
import tempfile

from playwright.sync_api import CDPSession, Page

from benchmarks.library.corpus import sentence
from tests.page.browser import button, chromium
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.support.upstream import Upstream, script

LAST_WORD = "Finis"
PARAGRAPH = ["Some **bold** ", "words ", "and ", "`code` "] * 20
LINE = ["    total ", "+= ", "count(", "'words')\n"]
SHAPES = {
    "Markdown": ["## A heading\n\n", *PARAGRAPH, "\n\n- one\n", "- two\n\n", "```python\n", *LINE * 6, "```\n\n"],
    "one paragraph": ["word ", "upon ", "word "],
    "one code block": LINE,
}
WHEN_SHOWN = f"""
    new MutationObserver((_, observer) => {{
        if (document.querySelector("article.last .prose > p:last-child")?.textContent !== "{LAST_WORD}") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => (window.shownAt = performance.now())));
    }}).observe(document, {{ childList: true, subtree: true }});
"""
UNTIL_SHOWN = "async () => { while (!window.shownAt) await new Promise((go) => setTimeout(go, 50)); return shownAt; }"
FRAME_GAPS = """async () => {
    const gaps = [], stop = document.querySelector("button.stop"), frame = () => new Promise(requestAnimationFrame);
    for (let last = await frame(), now; !stop.hidden; last = now) gaps.push((now = await frame()) - last);
    return gaps;
}"""


def long_chat(api: Api, count: int) -> str:
    chance = random.Random(0)
    texts = [f"{sentence(chance, 60)}\n\n- **{sentence(chance, 20)}**\n\n{sentence(chance, 120)}" for _ in range(count)]
    turns = [{"role": ("user", "assistant")[(count - n) % 2], "content": text} for n, text in enumerate(texts)]
    turns[-1]["content"] += f"\n\n{LAST_WORD}"
    api.http.post("/minutebook/chats/import", json=[{"title": "Long", "messages": turns}]).raise_for_status()
    return api.get("/chats")["data"][0]["id"]


def milliseconds_to_open(page: Page, address: str) -> float:
    """From the start of the navigation until the last message has been rendered and painted."""
    page.goto("about:blank")
    page.goto(address)
    return page.evaluate(UNTIL_SHOWN)


def streamed(page: Page, api: Api, upstream: Upstream, shape: list[str], tokens: int, rate: int) -> str:
    prompt = script(deltas=shape, repeat=max(tokens // len(shape), 1), pace=1 / rate, hold=0)
    page.goto(f"{api.url}/chats/{api.send(prompt)['chat_id']}")
    button(page, "Stop").wait_for()
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    upstream.release(prompt)
    gaps = sorted(page.evaluate(FRAME_GAPS))
    median, p99, work = statistics.median(gaps), gaps[len(gaps) * 99 // 100], work_so_far(session) / len(gaps)
    session.detach()
    return f"frames {median:.0f} ms apart, p99 {p99:.0f}, at worst {gaps[-1]:.0f}; {work:.1f} ms of work in each"


def work_so_far(session: CDPSession) -> float:
    """The processor time of the page's main thread, in ms. Unlike the gaps, it hardly depends on the machine's load."""
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration") * 1000


def measure(page: Page, api: Api, upstream: Upstream, messages: int, tokens: int, rate: int, repeats: int) -> None:
    address = f"{api.url}/chats/{long_chat(api, messages)}#key={api.key}"
    page.add_init_script(WHEN_SHOWN)
    first, *later = (milliseconds_to_open(page, address) for _ in range(repeats + 1))
    print(f"{messages:,} messages open in {statistics.median(later):.0f} ms, and {first:.0f} ms with an empty cache")
    for name, shape in SHAPES.items():
        print(f"{tokens:,} tokens of {name}: {streamed(page, api, upstream, shape, tokens, rate)}", flush=True)


def main(**sizes: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_servers() as servers,
        Upstream() as upstream,
        Deployment(servers, folder, {"m": {"upstream": upstream.url}}) as stack,
    ):
        api = stack.start().api
        with chromium() as browser:
            measure(browser.new_page(), api, upstream, **sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--messages", 2000), ("--tokens", 20_000), ("--rate", 1000), ("--repeats", 5)):
        parser.add_argument(flag, type=int, default=default)
    main(**vars(parser.parse_args()))
