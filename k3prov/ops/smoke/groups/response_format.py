"""`response_format`: an answer that follows a JSON Schema; plain and streamed."""

import json

from k3prov.client.reply import ReplyError
from k3prov.ops.smoke.groups.text import QUESTION
from k3prov.ops.smoke.groups.tool_calls import object_schema
from k3prov.ops.smoke.runner import CaseRunner, skip_if_unsupported


def run(runner: CaseRunner) -> None:
    for streamed in (False, True):
        # Only the schema has the reference, so no answer is right unless the schema reached the engine.
        expected = {"city": "Paris", "reference": f"ZX{runner.rng.randint(10_000, 99_999)}"}
        schema = object_schema(
            **{key: {"type": "string", "enum": [value]} for key, value in expected.items()}
        )
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
        with runner.case("streamed" if streamed else "plain", json.dumps(expected), streamed=streamed):
            with skip_if_unsupported(runner, "response_format"):
                answer = runner.ask(f"{QUESTION} Use JSON.", response_format=shape, stream=streamed)
            if _parsed(answer) != expected:
                raise ReplyError("wrong_schema", "the answer is JSON, but does not follow the schema")


def _parsed(answer: str) -> object:
    try:
        return json.loads(answer)
    except (ValueError, RecursionError) as error:
        raise ReplyError("bad_json", f"the answer is not JSON: {error}") from None
