"""`tool_choice`: a forced call of any strict tool, and of a named one; plain and streamed."""

from functools import partial
from typing import Any

from k3prov.client import validate_and_retry
from k3prov.client.reply import ReplyError
from k3prov.ops.smoke.groups.tool_calls import object_schema
from k3prov.ops.smoke.runner import CaseRunner, SkipGroup, skip_if_unsupported

_NAMED = "set_lamp"
# Left to itself, a model answers the first in words, and the second with the other tool.
_REQUESTS: dict[str, tuple[str, object]] = {
    "required": ("Say hello.", "required"),
    "named": ("What is the weather in Oslo?", {"type": "function", "function": {"name": _NAMED}}),
}


def _tool(name: str, description: str, **choices: list[str]) -> dict[str, Any]:
    schema = object_schema(**{key: {"type": "string", "enum": values} for key, values in choices.items()})
    function = {"name": name, "description": description, "parameters": schema, "strict": True}
    return {"type": "function", "function": function}


TOOLS = [
    _tool("get_weather", "Tell the weather in a city.", city=["Oslo", "Lima"]),
    _tool(_NAMED, "Switch the lamp.", state=["on", "off"]),
]


def run(runner: CaseRunner) -> None:
    for streamed in (False, True):
        _force(runner, "required", streamed)
    try:
        for streamed in (False, True):
            _force(runner, "named", streamed)
    except SkipGroup as reason:
        runner.notes.append(f"A named tool was not tested: {runner.sanitize(str(reason), 500)}")


def _force(runner: CaseRunner, kind: str, streamed: bool) -> None:
    question, choice = _REQUESTS[kind]
    messages = [{"role": "user", "content": question}]
    send = partial(runner.send, messages, tools=TOOLS, tool_choice=choice, stream=streamed)
    expected = f"a call of {_NAMED if kind == 'named' else 'any tool'}"
    with runner.case(f"{'streamed' if streamed else 'plain'} {kind}", expected, streamed=streamed):
        with skip_if_unsupported(runner, "this tool_choice"):
            reply = validate_and_retry(send, TOOLS, runner.options.retries, require_call=True)
        runner.attempt.retries = reply.retries
        if kind == "named" and (others := {call.name for call in reply.calls} - {_NAMED}):
            raise ReplyError("wrong_answer", f"{min(others)} was called, though the request named {_NAMED}")
