"""Has the Codex CLI run a command that a scripted model asks for: python -m benchmarks.responses.codex PATH_OF_CODEX"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.deployment import Deployment, scripted_deployment
from tests.support.upstream import script

CONFIG = """
model = "m"
model_provider = "minutebook"
check_for_update_on_startup = false
analytics = {{ enabled = false }}
features = {{ plugins = false, apps = false }}

[model_providers.minutebook]
name = "minutebook"
base_url = "{url}/v1"
env_key = "MINUTEBOOK_API_KEY"
wire_api = "responses"
supports_websockets = {sockets}
"""


def run_codex(codex: str, stack: Deployment, *, sockets: bool) -> None:
    function = {"name": "exec_command", "arguments": json.dumps({"cmd": "echo $((6 * 7))"})}
    call = {"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}
    prompt = script(deltas=[{"reasoning": "A sum."}, call], after_tools={"deltas": ["It ran."]})
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.toml").write_text(CONFIG.format(url=stack.api.url, sockets=json.dumps(sockets)))
        done = subprocess.run(
            [codex, "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", prompt],
            env=os.environ | {"CODEX_HOME": home, "MINUTEBOOK_API_KEY": stack.api.key},
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )
    assert done.returncode == 0 and done.stdout.strip() == "It ran.", done.stderr
    result = stack.upstream.asked(prompt)[-1]["messages"][-1]
    assert result["role"] == "tool" and result["content"].split()[-1] == "42", result
    print(f"{'WebSocket' if sockets else 'HTTP'}: Codex ran the command, and the model was shown its output.")


def main() -> None:
    with scripted_deployment() as stack:
        stack.start()
        for sockets in (False, True):
            run_codex(sys.argv[1], stack, sockets=sockets)


if __name__ == "__main__":
    main()
