"""Small exports, in the shapes that the products write."""

import json
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

DAY = 1_700_000_000
PNG = b"\x89PNG\r\n\x1a\n a picture"


def zipped(files):
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def node(id, parent, role, content, name=None, **more):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    return (
        id,
        parent,
        {"id": id, "author": {"role": role, "name": name}, "content": content, "recipient": "all", **more},
    )


def chatgpt(*nodes, id="c1", current=None, **more):
    mapping = {"root": {"id": "root", "message": None, "parent": None, "children": []}}
    for index, (name, parent, message) in enumerate(nodes):
        mapping[name] = {"message": {"create_time": DAY + index} | message, "parent": parent, "children": []}
        mapping[parent]["children"].append(name)
    times = {"create_time": DAY - 0.5, "update_time": DAY + 100}
    return {"id": id, "title": "Tides", **times, "mapping": mapping, "current_node": current or nodes[-1][0], **more}


def picture(pointer, *words):
    parts = [{"content_type": "image_asset_pointer", "asset_pointer": pointer}, *words]
    return {"content_type": "multimodal_text", "parts": parts}


UPLOADS = [{"id": "file-Pic", "name": "pier.png"}, {"id": "file-Tab", "name": "tides.csv", "mime_type": "text/csv"}]
MARK = "\ue200cite\ue202turn0search0\ue201"
SOURCE = {
    "matched_text": MARK,
    "alt": "([Almanac](https://example.org/a))",
    "items": [{"url": "https://example.org/a"}],
}
TIDES = (
    node("s", "root", "system", "", metadata={"is_visually_hidden_from_conversation": True}),
    node("i", "s", "user", {"content_type": "user_editable_context", "user_instructions": "Be brief."}),
    node("q", "i", "user", picture("file-service://file-Pic", "When is high tide?"), metadata={"attachments": UPLOADS}),
    node("t", "q", "assistant", {"content_type": "thoughts", "thoughts": [{"summary": "Plan", "content": "Sum it."}]}),
    node("r", "t", "assistant", {"content_type": "reasoning_recap", "content": "Thought for 2s"}),
    node("c", "r", "assistant", {"content_type": "code", "text": "print(6)"}, recipient="python"),
    node("o", "c", "tool", {"content_type": "execution_output", "text": "6"}, "python"),
    node("d", "o", "assistant", '{"prompt": "a wave"}', recipient="dalle.text2im"),
    node("p", "d", "tool", picture("sediment://file_00ab"), "dalle.text2im"),
    node("a", "p", "assistant", f"At six. {MARK}", metadata={"model_slug": "gpt-5", "content_references": [SOURCE]}),
    node("b", "q", "assistant", "At noon.", create_time=None),
)
TIDES_FILES = {
    "file-Pic-pier.png": PNG,
    "file-Tab.dat": b"hour,height\n6,4.2\n",
    "user-1/file_00ab-77.dat": PNG + b" of a wave",
    "chat.html": b"<html>",
}


def said(id, parent, sender, *blocks, minute=0, **more):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    time = f"2024-03-01T10:{minute:02}:00.000000Z"
    placed = {} if parent is ... else {"parent_message_uuid": parent}
    return {"uuid": id, "sender": sender, "text": "", "content": content, "created_at": time, **placed, **more}


def claude(*messages, id="u1"):
    times = {"created_at": "2024-03-01T10:00:00Z", "updated_at": "2024-03-02T10:00:00+01:00"}
    return {"uuid": id, "name": "Bread", **times, "chat_messages": list(messages)}


RECIPE = {"file_name": "recipe.pdf", "extracted_content": "500 g of rye"}
BREAD = claude(
    said("q", "00000000-0000-4000-8000-000000000000", "human", "How long?", attachments=[RECIPE]),
    said(
        "a",
        "q",
        "assistant",
        {"type": "thinking", "thinking": "Rye is slow."},
        {"type": "tool_use", "name": "web_search", "input": {"query": "rye"}},
        {"type": "tool_result", "name": "web_search", "content": [{"type": "text", "text": "An hour"}]},
        "One hour.",
        minute=9,
        text="Rye is slow.\nThis block is not supported on your current device yet.\nOne hour.",
    ),
    said("b", "q", "assistant", "Two hours.", minute=1),
)


def posted(id, parent, text, *, by_user, minute=0, **more):
    time = f"2024-05-28T18:{minute:02}:00.000Z"
    return {
        "messageId": id,
        "parentMessageId": parent,
        "isCreatedByUser": by_user,
        "text": text,
        "createdAt": time,
    } | more


def librechat(**messages):
    return {"conversationId": "l1", "title": "Knots", "endpoint": "agents", **messages}


STEPS = [
    {"type": "think", "think": "A loop."},
    {"type": "tool_call", "tool_call": {"id": "k", "name": "look", "args": '{"for": "knot"}', "output": "Bowline"}},
    {"type": "text", "text": {"value": "A bowline."}},
]
KNOTS = librechat(
    messages=[
        posted("q", "00000000-0000-0000-0000-000000000000", "Which knot?", by_user=True),
        posted("b", "q", ":::thinking\nHm.\n:::\nA hitch.", by_user=False, minute=1),
        posted("a", "q", "", by_user=False, minute=2, content=STEPS),
    ]
)


def nested_text(length):
    """LibreChat's tree of one long line, which is too deep for `json.dumps`."""
    messages = (posted(f"m{n}", None, f'{n} "children": [{{', by_user=n % 2 == 0) for n in range(length))
    tree = "".join(f'{json.dumps(each)[:-1]}, "children": [' for each in messages) + '], "depth": 1}' * length
    return f'{{"conversationId": "l2", "title": "Long", "messagesTree": [{tree}]}}'.encode()
