"""Parses unit files, to compare them regardless of comments, layout and order."""

import json
import re
from collections.abc import Mapping, Sequence

from k3prov.common import paths
from k3prov.recipes.flags import canonical

Setting = tuple[str, list[str]]  # SECTION.KEY, and the words of its value

_START = "Service.ExecStart"
_COMMENT = re.compile(r"^[ \t]*[#;].*\n?", re.MULTILINE)
_WORD = re.compile(r'"((?:\\.|[^"\\])*)"|(\S+)')
_ESCAPED = {"\\n": "\n", "\\r": "\r", "\\t": "\t"}
# A changed ready timeout must not restart an engine, least of all one that is slow to load.
_READY_TIMEOUT = re.compile(r"(VLLM_ENGINE_READY_TIMEOUT_S=|--worker-startup-timeout-secs[\s\\]+)[0-9]+")
# systemd applies these at its next daemon-reload: they are about boot, stopping, and what follows an exit.
_NEEDS_NO_RESTART = re.compile(
    r"Unit\..*|Install\.(WantedBy|RequiredBy|Alias|Also)"
    r"|Service\.(Restart.*|Exec(Stop|StopPost|Reload)|Timeout(Start|Stop)?Sec|SuccessExitStatus|Kill.*)"
)
# A running engine does without the commands that use these. The firewall's own unit loads its rules too.
_PREPARATION_FILES = {paths.EVICT_PROGRAM, f"{paths.service_folder(paths.FIREWALL)}/rules.nft"}
_NAMED_VALUES = ("--env", "--ulimit")


def restart_fingerprint(unit: str) -> str:
    """Text that differs between two units only if a running service must restart to follow the second."""
    settings = _settings(_READY_TIMEOUT.sub(r"\g<1>0", unit))
    return _text(
        [
            (name, words)
            for name, words in settings
            if not _NEEDS_NO_RESTART.fullmatch(name) and not _is_preparation(name, words)
        ]
    )


def _is_preparation(name: str, words: list[str]) -> bool:
    return name == "Service.ExecStartPre" and not _PREPARATION_FILES.isdisjoint(words)


def normalized_files(files: Mapping[str, str]) -> dict[str, str]:
    """By path, each file without comments or layout. The watchdog's program is k3prov's own, and left out."""
    return {
        path: _text(_settings(text)) if path.startswith(paths.UNITS) else _COMMENT.sub("", text)
        for path, text in files.items()
        if not path.endswith(".py")
    }


def command_of(unit: str) -> tuple[str, ...]:
    return tuple(next((words for name, words in _settings(unit) if name == _START), ()))


def by_flag(argv: Sequence[str]) -> list[list[str]]:
    """Split a command before each flag, so that it reads and diffs well with a part on each line."""
    parts: list[list[str]] = []
    for word in argv:
        is_image = bool(parts) and parts[-1][0] == "--entrypoint" and len(parts[-1]) == 2
        if not parts or is_image or re.match(r"--?[A-Za-z]", word):
            parts.append([])
        parts[-1].append(word)
    return parts


def _settings(unit: str) -> list[Setting]:
    section, settings = "", []
    for line in _COMMENT.sub("", unit).replace("\\\n", " ").split("\n"):
        key, equals, value = (part.strip() for part in line.partition("="))
        if equals:
            words = [plain or _unquoted(quoted) for quoted, plain in _WORD.findall(value)]
            settings.append((f"{section}.{key}", words))
        elif key:
            section = key.strip("[]")
    return settings


def _unquoted(word: str) -> str:
    """Undoes units.quote_argument."""
    return re.sub(r"\\.|%%|\$\$", lambda mark: _ESCAPED.get(mark[0], mark[0][1]), word)


def _sorted_flags(words: list[str]) -> list[str]:
    """Of a container command: the container's options, and apart from them the program's flags."""
    parts = by_flag(words)
    ends = [index for index, part in enumerate(parts) if part[0] == "--entrypoint"]
    if not ends:
        return words
    end = ends[-1]
    options, flags = sorted(parts[1:end], key=_flag_key), sorted(parts[end + 2 :], key=_flag_key)
    return [word for part in (parts[0], *options, *parts[end : end + 2], *flags) for word in part]


def _flag_key(part: list[str]) -> tuple[str, str]:
    """What a flag sets. The order of two with the same key counts, since the last one wins."""
    name = canonical(part[0].partition("=")[0]).partition(".")[0]
    return name, "".join(part[1:2]).partition("=")[0] if name in _NAMED_VALUES else ""


def _text(settings: list[Setting]) -> str:
    """Settings of one name keep their order."""
    return "".join(
        f"{name}={json.dumps(_sorted_flags(words) if name == _START else words)}\n"
        for name, words in sorted(settings, key=lambda setting: setting[0])
    )
