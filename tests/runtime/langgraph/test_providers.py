"""The real OpenAI and Anthropic clients, against a server that speaks their wire formats."""

import json

import httpx
import pytest

from tests.support import providers
from tests.support.console import eventually
from tests.support.consoles import project
from tests.support.providers import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Providers,
    Refused,
    Reply,
    rate_limit,
)
from tests.support.responses_api import Responses

FORMATS = providers.FORMATS | {"responses": Responses()}
TOKENS = INPUT_TOKENS + OUTPUT_TOKENS
# LangChain estimates a token for every four characters.
THOUSAND_TOKENS = "word" * 1000


@pytest.fixture(scope="module")
def server():
    with Providers(FORMATS) as serving:
        yield serving


@pytest.fixture(scope="module")
def console(consoles, server):
    config = project("provider_project")
    variables = server.variables | {"INTERLOCK_MODEL": "openai:local-1"}
    with consoles.own("providers", config, **variables) as up:
        yield up


@pytest.fixture(params=FORMATS)
def provider(request):
    return request.param


def say(console, agent, text, after=None):
    return console.start(agent, {"messages": [{"role": "user", "content": text}]}, after)


def call(bench, tool, amount):
    return Call(tool, {"bench": str(bench.folder), "amount": amount})


def answer(run):
    assert run.ending() == "succeeded", run["error"]
    content = run["output"]["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


def told(provider, script):
    """The tool results in the last request, by their calls' ids."""
    return FORMATS[provider].results(script.requests[-1])


def typing(run):
    query = "SELECT typing FROM interlock_attempt WHERE run_id = %s AND ended_at IS NULL"
    return "".join(text for [text] in run.console.sql(query, run.id))


def history(provider, opening, steps):
    """A letter is a result, "?" and letters are calls, and "-" is a message from the user."""
    messages = [{"role": "user", "content": opening}]
    for step in steps.split():
        if step == "-":
            message = {"role": "user", "content": "And?"}
        elif step[0] == "?" and provider == "openai":
            function = {"name": "pay", "arguments": "{}"}
            calls = [{"id": id, "type": "function", "function": function} for id in step[1:]]
            message = {"role": "assistant", "tool_calls": calls}
        elif step[0] == "?":
            calls = [{"type": "tool_use", "id": id, "name": "pay", "input": {}} for id in step[1:]]
            message = {"role": "assistant", "content": calls}
        elif provider == "openai":
            message = {"role": "tool", "tool_call_id": step, "content": "paid"}
        else:
            result = {"type": "tool_result", "tool_use_id": step, "content": "paid"}
            message = {"role": "user", "content": [result]}
        messages.append(message)
    return messages


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ("?ab b a - ?c c", 200),
        ("?a", 400),
        ("?a -", 400),
        ("?ab a -", 400),
        ("?a - a", 400),
        ("?a a a", 400),
        ("?a b", 400),
        ("a", 400),
    ],
)
@pytest.mark.parametrize("provider", providers.FORMATS)
def test_the_server_takes_only_calls_that_are_answered_once_and_at_once(
    server, provider, steps, status
):
    messages = history(provider, server.script(Reply("Fine.")).opening, steps)
    request = {"model": "local-1", "messages": messages}
    response = httpx.post(server.url + FORMATS[provider].path, json=request, trust_env=False)
    assert response.status_code == status
    assert status == 200 or "tool" in response.json()["error"]["message"]


@pytest.mark.parametrize(("variant", "streams"), [("", True), ("_whole", False)])
def test_gated_calls_run_as_approved_and_as_edited(
    console, server, bench, provider, variant, streams
):
    first, second = call(bench, "transfer", 1), call(bench, "transfer", 900)
    script = server.script(Reply("Two transfers.", [first, second]), Reply("Both are done."))
    run = say(console, provider + variant, script.opening)
    cards = {card["args"]["amount"]: card for card in run.cards()}
    assert (sorted(cards), bench.read()) == ([1, 900], [])
    console.decide(cards[1], "approve")
    console.decide(cards[900], "edit", args=second.args | {"amount": 2})
    assert answer(run) == "Both are done."
    assert sorted(bench.read()) == ["moved 1", "moved 2"]
    assert told(provider, script)[first.id] == "moved 1"
    assert told(provider, script)[second.id].endswith("moved 2")
    assert [bool(request.get("stream")) for request in script.requests] == [streams] * 2
    assert (run["spent"]["model_calls"], run["spent"]["tokens"]) == (2, 2 * TOKENS)
    [used] = console.api("GET", f"runs/{run.id}/usage")["items"]
    assert (used["model"], used["output_tokens"]) == ("local-1", 2 * OUTPUT_TOKENS)
    assert used["cost"] == run["cost"] == {"USD": "0.00422"}


def test_a_rejection_reaches_the_provider_as_the_calls_result(console, server, bench, provider):
    proposed = call(bench, "transfer", 1)
    script = server.script(Reply(calls=[proposed]), Reply("I will not."))
    run = say(console, provider, script.opening)
    run.decide("reject", message="Wrong account")
    assert (answer(run), bench.read()) == ("I will not.", [])
    assert "Wrong account" in told(provider, script)[proposed.id]


@pytest.mark.parametrize("variant", ["", "_blocking"])
def test_words_show_while_they_stream_and_are_counted_exactly(console, server, provider, variant):
    script = server.script(Reply("First half, other half.", stalls=True))
    run = say(console, provider + variant, script.opening)
    assert eventually(lambda: typing(run)) == "First half,"
    script.released.set()
    assert (answer(run), run["spent"]["tokens"]) == ("First half, other half.", TOKENS)


def test_the_token_budget_stops_the_reply_that_passes_it(console, server, bench, provider):
    script = server.script(*(Reply(calls=[call(bench, "pay", n)]) for n in range(5)))
    run = say(console, f"{provider}_thrifty", script.opening)
    assert (run.ending(), bench.read()) == ("failed", ["paid 0", "paid 1"])
    assert "tokens budget of 2,500" in run["error"]
    assert (len(script.requests), run["spent"]["tokens"]) == (3, 3 * TOKENS)
    script.replies[:] = [Reply("Still here.")]
    assert answer(say(console, f"{provider}_thrifty", "Hello?", run)) == "Still here."


def test_the_cost_budget_stops_the_reply_that_passes_it(console, server, bench, provider):
    script = server.script(*(Reply(calls=[call(bench, "pay", n)]) for n in range(5)))
    run = say(console, f"{provider}_frugal", script.opening)
    assert (run.ending(), bench.read()) == ("failed", ["paid 0", "paid 1"])
    assert "cost budget of 0.005 USD" in run["error"]
    assert (run["cost"], run["budgets"]["cost"]) == ({"USD": "0.00633"}, "0.005")


@pytest.mark.parametrize("usage", ["none", "output"])
def test_under_a_cost_budget_a_reply_without_usage_ends_the_run(
    console, server, bench, provider, usage
):
    script = server.script(Reply(calls=[call(bench, "pay", 1)], usage=usage))
    run = say(console, f"{provider}_frugal", script.opening)
    assert (run.ending(), bench.read(), run["cost"]) == ("failed", [], None)
    assert '"local-1" did not report its usage' in run["error"]
    assert run["unpriced_tokens"] == run["spent"]["tokens"] > 0


@pytest.mark.parametrize("usage", ["none", "output"])
def test_the_budget_holds_on_an_estimate_when_usage_is_missing(
    console, server, bench, provider, usage
):
    script = server.script(*(Reply(calls=[call(bench, "pay", n)], usage=usage) for n in range(5)))
    run = say(console, f"{provider}_thrifty", script.opening + THOUSAND_TOKENS[:3200])
    assert (run.ending(), bench.read()) == ("failed", ["paid 0", "paid 1"])
    assert "tokens budget of 2,500" in run["error"]


@pytest.mark.parametrize("provider", providers.FORMATS)
def test_a_model_that_is_told_to_stream_no_usage_is_estimated(console, server, provider):
    script = server.script(Reply(THOUSAND_TOKENS * 3))
    run = say(console, f"{provider}_uncounted", script.opening)
    assert run.ending() == "succeeded"
    assert "stream_options" not in script.requests[0]
    assert 3000 < run["spent"]["tokens"] < 3300


def test_an_attached_file_is_not_estimated_by_its_length(console, server):
    script = server.script(Reply("A long one."))
    file = {"type": "file", "base64": "QUJD" * 20_000, "mime_type": "application/pdf"}
    content = [{"type": "text", "text": script.opening}, file]
    run = say(console, "anthropic_uncounted", content)
    assert answer(run) == "A long one."
    assert 0 < run["spent"]["tokens"] < 500


def test_a_stream_that_the_agent_drops_is_estimated(console, server, provider):
    script = server.script(Reply(THOUSAND_TOKENS * 2, stalls=True))
    run = say(console, f"{provider}_hasty", script.opening)
    assert answer(run) == THOUSAND_TOKENS
    assert 1000 < run["spent"]["tokens"] < 1100


@pytest.mark.parametrize("agent", ["openai_refused", "openai_refused_blocking"])
def test_a_server_that_refuses_to_stream_usage_still_answers(console, server, agent):
    script = server.script(Reply(THOUSAND_TOKENS * 3), knows_stream_options=False)
    run = say(console, agent, script.opening)
    assert answer(run) == THOUSAND_TOKENS * 3
    assert ["stream_options" in request for request in script.requests] == [True, False]
    assert run["spent"]["model_calls"] == 1
    assert 3000 < run["spent"]["tokens"] < 3300


def test_a_bad_request_fails_the_run_in_the_providers_words(console, server, provider):
    script = server.script(*[Refused(400, "There is no such temperature.")] * 2)
    run = say(console, provider, script.opening)
    assert (run.ending(), "no such temperature" in run["error"]) == ("failed", True)


def test_a_rate_limit_that_the_client_gets_over_counts_once(console, server, provider):
    script = server.script(rate_limit(), Reply("At last."))
    run = say(console, provider, script.opening)
    assert (answer(run), len(script.requests)) == ("At last.", 2)
    assert (run["spent"]["model_calls"], run["spent"]["tokens"]) == (1, TOKENS)


def test_a_lasting_rate_limit_fails_the_run_and_not_the_thread(console, server, bench, provider):
    paid = call(bench, "pay", 1)
    script = server.script(Reply(calls=[paid]), *(rate_limit() for _ in range(9)))
    run = say(console, provider, script.opening)
    assert (run.ending(), run["spent"]["tokens"]) == ("failed", TOKENS)
    assert all(words in run["error"] for words in ("RateLimitError", "429", "try again later"))
    assert "\n" not in run["error"]
    script.replies[:] = [Reply("Back again.")]
    assert answer(say(console, provider, "Hello?", run)) == "Back again."
    assert (told(provider, script), bench.read()) == ({paid.id: "paid 1"}, ["paid 1"])


@pytest.mark.parametrize("variant", ["", "_blocking"])
def test_a_cancel_mid_stream_closes_the_connection(console, server, bench, provider, variant):
    stalled = Reply("I am about to pay.", [call(bench, "pay", 1)], stalls=True)
    script = server.script(stalled, Reply("Stopped."))
    run = say(console, provider + variant, script.opening)
    eventually(lambda: typing(run))
    assert not script.hung_up.is_set()
    run.cancel()
    assert run.ending() == "cancelled"
    eventually(script.hung_up.is_set)
    assert answer(say(console, provider + variant, "Hello?", run)) == "Stopped."
    assert (len(script.requests), bench.read()) == (2, [])


@pytest.mark.parametrize("variant", ["", "_whole"])
def test_a_thread_cancelled_with_open_calls_is_healed(console, server, bench, provider, variant):
    calls = [call(bench, "transfer", 1), call(bench, "pay", 2), call(bench, "transfer", 3)]
    script = server.script(Reply("Three steps.", calls), Reply("None ran."), Reply("Bye."))
    run = say(console, provider + variant, script.opening)
    run.cards()
    run.cancel()
    assert run.ending() == "cancelled"
    assert answer(say(console, provider + variant, "What happened?", run)) == "None ran."
    assert answer(say(console, provider + variant, "Thanks.", run)) == "Bye."
    results = told(provider, script)
    assert (list(results), bench.read()) == ([each.id for each in calls], [])
    assert all("not executed" in result.lower() for result in results.values())


@pytest.mark.parametrize("cut_off", [True, False])
def test_a_call_whose_arguments_break_off_never_runs(console, server, bench, provider, cut_off):
    broken = Call("pay", call(bench, "pay", 1250).json.removesuffix("50}"))
    script = server.script(Reply(calls=[broken], cut_off=cut_off), *[Reply("Sorry.")] * 2)
    run = say(console, provider, script.opening)
    assert (run.ending(), bench.read()) == ("failed", [])
    assert "call of pay is broken" in run["error"]
    assert answer(say(console, provider, "Hello?", run)) == "Sorry."


def test_a_whole_call_beside_one_that_breaks_off_still_runs(
    console, server, bench, provider, pytestconfig
):
    whole, broken = call(bench, "pay", 1), Call("pay", call(bench, "pay", 1250).json[:-3])
    script = server.script(Reply(calls=[whole, broken], cut_off=True), *[Reply("Sorry.")] * 2)
    run = say(console, provider, script.opening)
    if pytestconfig.getoption("langgraph"):
        # An older LangChain leaves the broken call unanswered, and the provider refuses that.
        run.ending()
    else:
        assert answer(run) == "Sorry."
    assert answer(say(console, provider, "Hello?", run)) == "Sorry."
    assert (told(provider, script)[whole.id], bench.read()) == ("paid 1", ["paid 1"])


@pytest.mark.parametrize("provider", providers.FORMATS)
@pytest.mark.since("1.3", "The bundled agents use the per-call gate.")
def test_the_bundled_support_agent_takes_a_real_model(console, server, provider):
    args = {"order_id": "A-1001", "amount": 1.5, "reason": provider}
    refund = Call("issue_refund", args)
    script = server.script(Reply(calls=[refund]), Reply("Refunded."))
    run = say(console, f"{provider}_support", script.opening)
    run.decide("approve")
    assert (answer(run), run["spent"]["tokens"]) == ("Refunded.", 2 * TOKENS)
    assert "Refunded $1.50" in told(provider, script)[refund.id]
    assert "issue_refund" in json.dumps(script.requests[0]["tools"])
    ledger = (console.folder / "data" / "demo" / "ledger.jsonl").read_text().splitlines()
    assert json.loads(ledger[-1])["reason"] == provider


@pytest.mark.parametrize("provider", providers.FORMATS)
@pytest.mark.since("1.3", "The bundled agents use the per-call gate.")
def test_the_bundled_operations_agent_takes_a_real_model(console, server, provider):
    job = Call("run_job", {"name": provider, "seconds": 600})
    script = server.script(Reply(calls=[job]), Reply("It was stopped."))
    run = say(console, f"{provider}_operations", script.opening)
    run.decide("approve")
    eventually((console.folder / "data" / "demo" / "jobs" / f"{provider}.log").exists)
    run.cancel()
    assert (run.ending(), run.effects()) == ("cancelled", [("run_job", "unknown")])
    assert answer(say(console, f"{provider}_operations", "Well?", run)) == "It was stopped."
    assert "unknown" in told(provider, script)[job.id].lower()
