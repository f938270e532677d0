import json


def write_config(path, **tables):
    path.write_text("".join(f"{name} = {_inline(table)}\n" for name, table in tables.items()))


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {_inline(item)}" for name, item in value.items()) + "}"
    return json.dumps(value)
