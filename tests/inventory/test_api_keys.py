import pytest

from k3prov.common.errors import InputError
from k3prov.inventory.api_keys import KeyOwner, read_api_keys
from k3prov.inventory.read import read_inventory
from k3prov.inventory.secrets import API_KEY, INTERNAL_KEY, client_key, env_file, own_key, redact, secrets_of

KEYS = {"b": {"key": " s3cr3t-b\n", "max_concurrent": "4", "metrics_only": "no"}, "a": "s3cr3t-a"}


@pytest.mark.parametrize("value", [KEYS, '{a: s3cr3t-a, "b": {key: s3cr3t-b, max_concurrent: 4}}'])
def test_both_forms_are_read_also_from_text(value):
    assert list(read_api_keys(value).items()) == [(KeyOwner("a"), "s3cr3t-a"), (KeyOwner("b", 4), "s3cr3t-b")]


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (["s3cr3t"], "must be a mapping"),
        ("s3cr3t", "must be a mapping"),
        ("{a: 's3cr3t", "not valid JSON or YAML"),
        ({}, "is empty"),
        ("", "is empty"),
        ({"a": ""}, "a's key is empty"),
        ({"a": None}, "a's key is empty"),
        ({"a": {"max_concurrent": 1}}, "a's key is empty"),
        ({"a": 83}, "Put quotes"),
        ({"a": "s3cr3t\nx"}, "one line"),
        ({"a": "$" * 1001}, "a's key is too long"),
        ({"a": "s3cr3t", "b": "s3cr3t"}, "a and b have the same key"),
        ({"a": "x", "s3cr3t key": "a"}, "entry 2"),
        ({"k3prov": "s3cr3t"}, "uses the name"),
        ({"a": {"key": "x", "max_concurent": 1}}, "Did you mean max_concurrent"),
        ({"a": {"s3cr3t": None}}, "It takes key"),
        ({"a": {"key": "x", "requests_per_minute": "s3cr3t"}}, "whole number from 1"),
        ({"a": {"key": "x", "max_concurrent": 0}}, "whole number from 1"),
        ({"a": {"key": "x", "metrics_only": "s3cr3t"}}, "metrics_only must be"),
    ],
)
def test_an_error_names_the_cause_and_never_the_key(value, said):
    with pytest.raises(InputError, match=said) as raised:
        secrets_of({"k3prov_api_keys": value})
    assert "s3cr3t" not in str(raised.value)


def test_no_named_keys_are_fine_beside_the_shared_one():
    assert secrets_of({"k3prov_api_keys": {}, "k3prov_api_key": "x"}) == {API_KEY: "x"}


def test_named_keys_are_hidden_and_reach_no_engine():
    secrets = secrets_of({"k3prov_api_keys": KEYS, "k3prov_hf_token": "hf"})
    assert env_file(secrets) == "HF_TOKEN=hf\n"
    assert redact(f"s3cr3t-a {secrets[INTERNAL_KEY]}", secrets) == "<hidden> <hidden>"
    assert own_key(secrets) != own_key(secrets_of({"k3prov_api_keys": {"a": "s3cr3t-a"}}))


def test_a_request_from_outside_takes_the_least_limited_key():
    keys = {"a": {"key": "m", "metrics_only": True}, "b": {"key": "l", "max_concurrent": 1}, "c": "free"}
    chosen = []
    for _ in range(3):
        chosen.append(client_key(read_api_keys(keys), secrets_of({"k3prov_api_keys": keys})))
        keys.popitem()
    assert chosen == ["free", "l", None]


def test_hosts_must_agree():
    variables = {"n1": {"k3prov_api_keys": {"a": "x"}}, "n2": {"k3prov_api_keys": {"a": "y"}}}
    with pytest.raises(InputError, match="k3prov_api_keys differs between n1 and n2"):
        read_inventory({"vllm": ["n1", "n2"]}, variables.get, "hosts.yml")


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"inventory_file": "/a/prod/hosts.yml"}, "prod"),
        ({"inventory_file": "/a/my rack.ini"}, "my-rack"),
        ({"inventory_file": "/a/prod/hosts", "k3prov_name": "blue"}, "blue"),
        ({"inventory_file": "/a/prod/inventory/hosts.yml"}, "prod"),
        ({}, "k3prov"),
    ],
)
def test_the_deployments_name(variables, name):
    assert read_inventory({"vllm": ["n1"]}, lambda _: variables, "hosts.yml").name == name
