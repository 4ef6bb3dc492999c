"""Regular expressions that tell from a request's JSON which conversation it belongs to.

A client sends the whole conversation each time, so its start never changes. They read Chat Completions,
Responses and Anthropic's Messages, in any order of keys. They are PCRE, with no quote, backslash or space as
a literal, so that they pass HAProxy's parser.
"""

_STRING = r"\x22(?:[^\x22\x5c]++|\x5c.)*+\x22"
_OTHER = r"[^\x22{}\x5b\x5d]++"


def _field(name: str, value: str) -> str:
    return rf"\x22(?:{name})\x22\s*+:\s*+{value}"


# A quote inside a string is escaped, so no text of a message can match this.
_FROM_MODEL = "|".join(
    (_field("role", r"\x22assistant\x22"), _field("type", r"\x22(?:function_call|reasoning)\x22"))
)
_NESTED = rf"(?(DEFINE)(?<nested>[{{\x5b](?:{_OTHER}|{_STRING}|(?&nested))*+[}}\x5d]))"
_CLIENT_MESSAGE = rf"\{{(?:{_OTHER}|(?!{_FROM_MODEL}){_STRING}|(?&nested))*+\}}"
_OPENING = rf"{_CLIENT_MESSAGE}(?:\s*+,\s*+{_CLIENT_MESSAGE})*+"
_LIST = rf"(?s)^(?>.*?{_field('messages|input', '')}\x5b\s*+)"

# The first group of these two is the messages before the model's first, and those with the model's first.
OPENING = rf"{_LIST}({_OPENING}).*+{_NESTED}"
FIRST_EXCHANGE = rf"{_LIST}({_OPENING}\s*+,\s*+(?&nested)).*+{_NESTED}"
FOLLOW_UP = _FROM_MODEL
# Anthropic's clients move this mark from turn to turn.
CACHE_MARK = rf",?\s*+{_field('cache_control', '')}\{{[^{{}}]*+\}}"
STORED_RESPONSE = _field("previous_response_id", r"\x22")
BACKGROUND = _field("background", "true")
TOOLS = "|".join((_field("tools", r"\x5b"), _field("role", r"\x22tool\x22")))
