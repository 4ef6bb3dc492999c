"""The four groups. Each puts its cases to an Exam."""

from collections.abc import Callable

from k3prov.accept.exam import Exam
from k3prov.accept.groups import long_text, text, tool_calls, vision

RUN: dict[str, Callable[[Exam], None]] = {
    "text": text.run,
    "vision": vision.run,
    "long_text": long_text.run,
    "tool_calls": tool_calls.run,
}
