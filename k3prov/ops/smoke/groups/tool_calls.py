"""`tool_calls`: a call with nested arguments, then a turn with its result; plain and streamed."""

import json
import re
from functools import partial
from typing import Any

from k3prov.client import ToolReply, validate_and_retry
from k3prov.client.reply import ReplyError
from k3prov.ops.smoke.runner import RUST_NO_PARSER, CaseRunner, SkipGroup

_NO_TOOLS = re.compile(r"requires --enable-auto-tool-choice")
_TEXT = {"type": "string"}


def object_schema(**properties: object) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _tool(name: str, description: str, **properties: object) -> dict[str, Any]:
    function = {"name": name, "description": description, "parameters": object_schema(**properties)}
    return {"type": "function", "function": function}


TOOLS = [
    _tool("get_weather", "Tell the weather in a city.", city=_TEXT),
    _tool(
        "create_order",
        "Place an order, and return its confirmation code.",
        customer=object_schema(name=_TEXT, address=object_schema(city=_TEXT)),
        items={
            "type": "array",
            "items": object_schema(sku=_TEXT, quantity={"type": "integer", "minimum": 1}),
        },
        shipping={"type": "string", "enum": ["standard", "express"]},
    ),
]


def run(runner: CaseRunner) -> None:
    for streamed in (False, True):
        _conversation(runner, streamed)


def _conversation(runner: CaseRunner, streamed: bool) -> None:
    name, rng = "streamed" if streamed else "plain", runner.rng
    buyer, city = rng.choice(("Ada", "Grace", "Linus")), rng.choice(("Oslo", "Lima", "Cairo"))
    items = [{"sku": f"{row}{rng.randint(100, 999)}", "quantity": rng.randint(2, 9)} for row in "AB"]
    order = {"customer": {"name": buyer, "address": {"city": city}}, "items": items, "shipping": "express"}
    listing = " and ".join(f"{item['quantity']} of SKU {item['sku']}" for item in items)
    question = (
        f"Place one order for {buyer} in {city}, with express shipping: {listing}. Then tell me its code."
    )
    messages: list[dict[str, Any]] = [{"role": "user", "content": question}]

    with runner.case(f"{name} call", f"create_order({json.dumps(order)})", streamed=streamed):
        first = _turn(runner, messages, streamed, require_call=True)
        calls = [(call.name, _normalized(call.arguments)) for call in first.calls]
        if calls != [("create_order", _normalized(order))]:
            raise ReplyError("wrong_answer", "the call is valid, but is not the order that was asked for")
    if runner.cases[-1].cause:
        return

    code = f"ZX{rng.randint(10_000, 99_999)}"
    content = json.dumps({"confirmation": code})
    result = {"role": "tool", "tool_call_id": first.calls[0].id, "content": content}
    with runner.case(f"{name} second turn", code, streamed=streamed):
        second = _turn(runner, [*messages, first.message, result], streamed, require_call=False)
        if second.calls or code not in second.content:
            problem = "called a tool again" if second.calls else f"does not contain {code}"
            raise ReplyError("wrong_answer", f"given the tool's result, the answer {problem}")


def _turn(runner: CaseRunner, messages: list[Any], streamed: bool, *, require_call: bool) -> ToolReply:
    # "auto" is what exercises the parser. Sampling is the server's own, or a retry would only repeat itself.
    send = partial(runner.send, messages, tools=TOOLS, tool_choice="auto", stream=streamed)
    try:
        reply = validate_and_retry(send, TOOLS, runner.options.retries, require_call)
    except ReplyError as error:
        refused = error.cause == "rejected" and _NO_TOOLS.search(str(error))
        if (refused or RUST_NO_PARSER in str(error)) and not runner.cases:
            raise SkipGroup(f"the server has no tool parser ({error})") from None
        raise
    runner.attempt.retries = reply.retries
    return reply


def _normalized(value: Any) -> Any:
    """Removes what a model is free to choose: letter case, and the order of a list."""
    if isinstance(value, dict):
        return {key: _normalized(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return sorted(map(_normalized, value), key=lambda item: item.get("sku", ""))
    return value.strip().casefold() if isinstance(value, str) else value
