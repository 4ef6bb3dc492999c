"""What a plan does about the Rust frontend. `make flags` compares the rows with the real program."""

import pytest

from k3prov.plan.issues.rows import issues
from k3prov.recipes.flags import canonical
from k3prov.report.summary import summary
from tests.plan.clusters import env, finding, ids, plan

RUST = "VLLM_USE_RUST_FRONTEND"
TOKENIZER = ("--tokenizer", "/models/other")


def on(tag, *words, hosts=2, **settings):
    return plan("gb300", hosts, image=f"vllm/vllm-openai:{tag}", extra_args=words, **settings)


def frontends(made):
    return [env(made, host)[RUST] for host in made.hosts]


def test_a_refused_flag_turns_the_recipes_frontend_off_and_says_why():
    made = plan("gb300", 2, extra_args=TOKENIZER)
    (change,) = (change for change in made.changes if change.key == RUST)
    assert (change.hosts, change.old, change.new) == (("n1", "n2"), "1", "0")
    assert change.why.startswith("--tokenizer: The Rust frontend refuses")
    assert not ids(made) and made.frontend_limits is None


@pytest.mark.parametrize("asked", [{"rust_frontend": True}, {"extra_env": {RUST: "1"}}, {"verbatim": True}])
def test_it_is_refused_where_the_frontend_was_asked_for(asked):
    made = plan("gb300", 2, extra_args=TOKENIZER, **asked)
    found = finding(made, "plan.frontend")
    assert found.status == "fail" and found.found.startswith("--tokenizer with the Rust frontend")
    assert "k3prov_rust_frontend to false" in found.fix and frontends(made) == ["1", "1"]


@pytest.mark.parametrize("tag", ["nightly", "latest", "v0.99.0"])
def test_a_build_of_unknown_version_is_only_warned_of(tag):
    made = on(tag, "--middleware", "a.b", rust_frontend=True)
    assert finding(made, "plan.frontend").status == "warn" and not ids(made)
    assert frontends(on(tag, "--middleware", "a.b")) == ["0", "0"]


# As each release's vllm-rs answered.
@pytest.mark.parametrize(
    ("tag", "words", "refused"),
    [
        ("kimi-k3", "--generation-config auto", False),
        ("kimi-k3", "--generation-config vllm", True),
        ("v0.29.0", "--generation-config=vllm", False),
        ("v0.36.0", "--generation_config /models/other", True),
        ("v0.30.0", "--hf-overrides.rope_theta 5", True),
        ("v0.31.0", "--hf-overrides.rope_theta 5", False),
        ("v0.28.0", "--override-generation-config.temperature 1", False),
        ("v0.32.0", "--override-generation-config.temperature 1", True),
        ("v0.32.0", "--mm-processor-cache-gb 0", True),
        ("v0.32.0", "--mm-processor-cache-gb 4", False),
        ("v0.36.0", "--mm-processor-cache-gb 0", False),
        ("v0.32.0", "--trust-request-chat-template", True),
        ("v0.32.0", "--no-trust-request-chat-template", False),
        ("v0.32.0", "--no-enable-log-deltas", True),
        ("v0.32.0", "--tool-call-parser pythonic", True),
        ("v0.32.0", "--served-model-name k3 --revision abc --host 0.0.0.0", False),
    ],
)
def test_the_version_and_the_value_decide(tag, words, refused):
    assert ("plan.frontend" in ids(on(tag, *words.split(), rust_frontend=True))) == refused
    assert frontends(on(tag, *words.split())) == ["0" if refused else "1"] * 2


def test_pythons_frontend_takes_any_flag():
    assert not ids(plan("gb300", 2, extra_args=TOKENIZER, rust_frontend=False))
    assert RUST not in env(plan("mi355x", 1, extra_args=TOKENIZER))


def test_one_hosts_flag_moves_its_whole_engine_and_no_other():
    made = plan("gb300", 4, replicas=2, each={"n1": {"extra_args": TOKENIZER}})
    assert frontends(made) == ["0", "0", "1", "1"] and not ids(made)


def test_a_headless_hosts_flag_reaches_no_frontend():
    made = plan("gb300", 2, each={"n2": {"extra_args": TOKENIZER}})
    assert frontends(made) == ["1", "1"] and not ids(made)


def test_the_others_follow_a_host_whose_frontend_the_user_chose():
    off, rust = ({"extra_env": {RUST: value}} for value in "01")
    assert frontends(plan("gb300", 2, each={"n2": off})) == ["0", "0"]
    assert frontends(plan("mi355x", 2, each={"n1": rust})) == ["1", "1"]
    assert RUST in finding(plan("gb300", 2, each={"n1": rust, "n2": off}), "plan.uniform").found


@pytest.mark.parametrize(
    ("tag", "said"),
    [
        ("kimi-k3", "lacks /v1/responses, /v1/messages, n above 1 and requests over 32 MiB. Set k3prov_rust"),
        ("v0.33.0", "lacks /v1/responses, /v1/messages, n above 1 and requests over 32 MiB."),
        ("v0.34.0", "lacks /v1/messages and requests over 32 MiB."),
        ("v0.36.0", "lacks requests over 32 MiB."),
        ("nightly", "may lack /v1/responses"),
    ],
)
def test_the_summary_says_what_the_frontend_lacks(tag, said):
    assert said in " ".join(summary(on(tag)).split())


def test_nothing_is_said_where_nothing_is_lacking():
    assert on("v0.36.0", extra_env={"VLLM_HTTP_MAX_REQUEST_BODY_SIZE": "0"}).frontend_limits is None
    assert "Frontend" not in summary(on("v0.32.0", rust_frontend=False))


def test_every_row_spells_its_flags_as_they_are_looked_up():
    flags = [condition.subject for issue in issues().values() for condition in issue.any_flag]
    assert flags and all(canonical(flag) == flag for flag in flags)
