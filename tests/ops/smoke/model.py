"""A model that gets every group right from the request alone, as a real one must."""

import base64
import functools
import io
import json
import re
import string
from dataclasses import dataclass

from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps, ImageStat


@dataclass
class Say:
    """One reply, and how it is delivered."""

    content: str = ""
    reasoning: str = ""
    calls: tuple = ()  # of (name, arguments as text)
    finish: str | None = None  # None: the usual one
    status: int = 200
    raw: str | None = None  # a body to send in place of a completion
    parsed: dict | None = None  # vLLM's own reply, `plain` and `streamed`, to send as it is
    mishap: str | None = None  # hang; or halfway through a stream: stall, drip, close, reset, error


def kind_of(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return "result"
    if "response_format" in request:
        return "json"
    if request.get("tool_choice", "auto") != "auto":
        return "required" if request["tool_choice"] == "required" else "named"
    if "tools" in request:
        return "call"
    if isinstance(last["content"], list):
        return "image"
    return "long" if "vault" in last["content"] else "short"


def right_answer(request):
    content, kind = request["messages"][-1]["content"], kind_of(request)
    if kind == "result":
        return Say(f"Your code is {json.loads(content)['confirmation']}.")
    if kind == "json":
        return Say(_instance(request["response_format"]["json_schema"]["schema"]))
    if kind in ("required", "named"):
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request["tools"]}
        name = request["tool_choice"]["function"]["name"] if kind == "named" else min(tools)
        return Say(calls=((name, _instance(tools[name])),))
    if kind == "call":
        who, city = re.search(r"for (\w+) in (\w+)", content).groups()
        items = [{"sku": sku, "quantity": int(n)} for n, sku in re.findall(r"(\d) of SKU (\w+)", content)]
        order = {"customer": {"name": who, "address": {"city": city}}, "items": items, "shipping": "express"}
        return Say(calls=(("create_order", json.dumps(order)),))
    if kind == "image":
        return Say(read_text(base64.b64decode(content[0]["image_url"]["url"].partition(";base64,")[2])))
    if kind == "long":
        return Say("\n".join(map(": ".join, sorted(re.findall(r"the (\w+) vault is (\d+)", content)))))
    return Say("The capital of France is Paris.")


def _instance(schema):
    return json.dumps({key: value["enum"][0] for key, value in schema["properties"].items()})


def read_text(data):
    """OCR for one line of capitals and digits in Pillow's own font."""

    def nearest(glyph):
        known = _alphabet()
        return min(known, key=lambda letter: ImageStat.Stat(ImageChops.difference(known[letter], glyph)).sum)

    return "".join(map(nearest, _glyphs(Image.open(io.BytesIO(data)))))


def picture(text):
    image = Image.new("RGB", (120 * len(text), 140), "white")
    ImageDraw.Draw(image).text((10, 10), text, fill="black", font=ImageFont.load_default(size=88))
    return image


def _glyphs(image):
    """Each connected patch of ink, from left to right."""
    ink = ImageOps.invert(image.convert("L")).point(lambda value: 255 * (value > 127))
    while box := ink.getbbox():
        top = next(y for y in range(box[1], box[3]) if ink.getpixel((box[0], y)))
        before = ink.copy()
        ImageDraw.floodfill(ink, (box[0], top), 0)
        glyph = ImageChops.difference(before, ink)
        yield glyph.crop(glyph.getbbox()).resize((16, 20))


@functools.cache
def _alphabet():
    return {letter: next(_glyphs(picture(letter))) for letter in string.ascii_uppercase + string.digits}
