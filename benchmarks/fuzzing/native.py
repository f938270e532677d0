"""Runs schemathesis on the native API of a stack of its own, and fails on any 5xx.

    python -m venv /tmp/fuzz && /tmp/fuzz/bin/pip install schemathesis
    python -m benchmarks.fuzzing.native --schemathesis /tmp/fuzz/bin/schemathesis

The first pass is given the ids of things that exist, so that it gets past the 404s. The second makes up its own, and
may delete. The third registers tool servers, once the tools service has stopped: it would connect to their addresses.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.support.upstream import Upstream
from tests.tools.scripts import call, send_calls, waiting_call

KEEPING = ("--exclude-method", "DELETE", "--exclude-path-regex", "/erasures|/expiries")


def is_of_tool_servers(path):
    return path.startswith("/minutebook/tool-servers")


def is_of_the_rest(path):
    return path.startswith("/minutebook/") and not is_of_tool_servers(path)


def real_ids(api):
    """Of a reply that has called one tool, and waits at another."""
    sent = send_calls(api, call("calculator", expression="6*7"), call("ask_user", questions=[{"question": "Which?"}]))
    step, reply = waiting_call(api, sent), api.reply(sent)
    api.as_user("ada")
    return {
        "path.chat_id": sent["chat_id"],
        "path.message_id": reply["parent_id"],
        "path.reply_id": reply["id"],
        "path.completion_id": reply["reply"]["completions"][0]["id"],
        "path.step_id": step["id"],
        "path.folder_id": api.post("/folders", name="Fuzzed")["id"],
        "path.user": "ada",
    }


def fuzz(options, api, folder, is_meant, parameters, flags=()):
    document = api.get("/docs/openapi.json")
    document["paths"] = {path: each for path, each in document["paths"].items() if is_meant(path)}
    (folder / "openapi.json").write_text(json.dumps(document))
    parameters = parameters | {"query.follow": "false"}  # Or a stream would never end.
    lines = (f"{json.dumps(name)} = {json.dumps(value)}" for name, value in parameters.items())
    (folder / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
    command = [
        *(options.schemathesis, "run", "openapi.json", "--url", api.url, "-H", f"Authorization: Bearer {api.key}"),
        *("--checks", "not_a_server_error", "--max-redirects", "0", "--request-timeout", "30", "--no-shrink"),
        *("--max-examples", options.examples, "--max-time", options.seconds, "--seed", options.seed),
        *("--phases", options.phases, "--suppress-health-check", "all", "--warnings", "off", *flags),
    ]
    return subprocess.run(command, cwd=folder).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--schemathesis", default="schemathesis", help="the program")
    parser.add_argument("--examples", default="50", help="for each operation")
    parser.add_argument("--seconds", default="300", help="for each pass")
    parser.add_argument("--phases", default="coverage,fuzzing")
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    with Upstream() as upstream, fresh_servers() as servers, TemporaryDirectory() as folder:
        models = {"scripted": {"upstream": upstream.url, "aliases": ["*"]}}
        with Deployment(servers, folder, models) as deployment:
            api, (tools,) = deployment.start(tools=1).api, deployment.tools
            assert any(map(is_of_tool_servers, api.get("/docs/openapi.json")["paths"]))
            run = partial(fuzz, options, api, Path(folder))
            failed = [run(is_of_the_rest, real_ids(api), KEEPING), run(is_of_the_rest, {})]
            # Schemathesis sees only statuses, and not a stream that broke or a service that died.
            died = any(service.poll() is not None for service in deployment.services)
            tools.terminate()
            tools.wait()
            failed.append(run(is_of_tool_servers, {}))
            lines = deployment.logs().splitlines()
            print(*(line for line in lines if " INFO " not in line), sep="\n")
            sys.exit(any(failed) or died or any(" ERROR " in line for line in lines))


if __name__ == "__main__":
    main()
