"""Regular expressions that tell from a request's JSON which conversation it belongs to.

A client sends the whole conversation each time, with two more messages. They read Chat Completions,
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
_DEFINITIONS = (
    rf"(?(DEFINE)(?<nested>[{{\x5b](?:{_OTHER}|{_STRING}|(?&nested))*+[}}\x5d])"
    rf"(?<client>\{{(?:{_OTHER}|(?!{_FROM_MODEL}){_STRING}|(?&nested))*+\}}))"
)
_COMMA = r"[\s,]*+"
_CLIENTS = rf"(?:{_COMMA}(?&client))*+"  # messages in a row, as are the next
_MODELS = rf"(?:{_COMMA}(?!(?&client))(?&nested))++"
_END = r"\s*+\x5d"


def _messages(wanted: str, followed_by: str = "") -> str:
    """Matches a whole body, with these of its first messages as the first group."""
    return rf"(?s)^(?>.*?{_field('messages|input', '')}\x5b)({wanted}){followed_by}.*+{_DEFINITIONS}"


def _top_level(name: str, value: str) -> str:
    field = _field(name, value)
    return rf"(?s)^\s*+\{{(?:{_OTHER}|(?!{field}){_STRING}|(?&nested))*+{field}{_DEFINITIONS}"


HISTORY = _messages(rf"(?:{_COMMA}(?&nested))*+", _END)
# What was the history in the turn before: all messages up to the model's last.
EARLIER_HISTORY = _messages(rf"{_CLIENTS}(?:{_MODELS}{_CLIENTS}(?={_COMMA}\{{))*+", _MODELS + _CLIENTS + _END)
FIRST_EXCHANGE = _messages(rf"{_CLIENTS}{_COMMA}(?&nested)")
FOLLOW_UP = _FROM_MODEL
# Anthropic's clients move this mark from turn to turn.
_MARK = rf"{_field('cache_control', '')}\{{[^{{}}]*+\}}"
CACHE_MARK = rf",\s*+{_MARK}|{_MARK}{_COMMA}"
STORED_RESPONSE = _top_level("previous_response_id", r"\x22")
BACKGROUND = _top_level("background", "true")
TOOLS = "|".join((_field("tools", r"\x5b"), _field("role", r"\x22tool\x22")))
