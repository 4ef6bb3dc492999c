"""The differences between the verbatim plan (no site rules) and the final one, each with its reason."""

from k3prov.plan.model import Change, Service
from k3prov.plan.services import Rendering
from k3prov.recipes.flags import canonical, parse_flags

Value = str | bool | None


def redirect_key(port: int) -> str:
    return f"redirect {port}"


def changes_between(verbatim: Rendering, final: Rendering) -> tuple[Change, ...]:
    differences: dict[tuple[str, str, Value, Value], tuple[list[str], dict[str, None]]] = {}
    for (host, service), command in final.commands.items():
        skip = len(command.program)
        before = _settings(verbatim.hosts[host][service], skip)
        after = _settings(final.hosts[host][service], skip)
        for key in before | after:
            old, new = before.get(key), after.get(key)
            if old != new:
                hosts, reasons = differences.setdefault((service, key, old, new), ([], {}))
                hosts.append(host)
                name = canonical(key.split()[0]) if key.startswith("-") else key
                reasons.update(dict.fromkeys(command.reasons[name]))
    # The entries of one key stay together, in the order in which the keys first appear.
    order = {key: n for n, key in enumerate(dict.fromkeys(entry[:2] for entry in differences))}
    entries = sorted(differences.items(), key=lambda entry: order[entry[0][:2]])
    return tuple(
        Change(key, tuple(hosts), old, new, " ".join(reasons), service)
        for (service, key, old, new), (hosts, reasons) in entries
    )


def _settings(service: Service, skip: int) -> dict[str, Value]:
    """The image, flags, variables, mounts and redirect as one mapping. Spaces join a flag's values."""
    values: dict[str, list[str]] = {}
    for item in parse_flags(service.argv[skip:]):
        values.setdefault(item.label, []).extend(() if item.glue.isspace() else item.values)
    flags: dict[str, Value] = {label: " ".join(words) if words else True for label, words in values.items()}
    if service.redirect:
        flags[redirect_key(service.redirect[0])] = str(service.redirect[1])
    return {"image": service.image} | flags | service.env | {m.key: m.source for m in service.mounts}
