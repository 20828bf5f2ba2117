import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.console import Run


@pytest.fixture
def post(console):
    key = uuid.uuid4().hex

    def send(who, path, body, key=key):
        headers = {"x-api-key": console.tokens[who], "Idempotency-Key": key}
        return console.http.post(f"/api/v1/{path}", json=body, headers=headers)

    return send


def test_of_many_requests_with_one_key_one_starts_a_run(console, post, bench):
    body = {"agent": "open", "input": bench.plan(bench.call("transfer", amount=1))}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: post("otto", "runs", body), range(6)))
    [(status, _)] = {(answer.status_code, answer.text) for answer in answers}
    assert (status, sum("Idempotent-Replayed" in each.headers for each in answers)) == (201, 5)
    assert Run(console, answers[0].json()["id"], None).ending() == "succeeded"
    assert post("otto", "runs", dict(reversed(body.items()))).text == answers[0].text
    assert bench.read() == ["moved 1"]


def test_a_key_belongs_to_one_request_of_one_person(post, bench):
    body = {"agent": "open", "input": bench.plan()}
    assert post("otto", "runs", body | {"agent": "nobody"}).status_code == 404
    first = post("otto", "runs", body).json()["id"]
    other = post("otto", "runs", body | {"agent": "batched"})
    assert (other.status_code, list(other.json()["fields"])) == (422, ["Idempotency-Key"])
    assert post("quinn", "runs", body).json()["id"] != first
    assert post("otto", "runs", body, key="k" * 256).status_code == 422


@pytest.mark.parametrize("bulk", [False, True])
def test_a_repeated_decision_gets_its_first_answer_and_not_a_conflict(console, post, bench, bulk):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=1)))
    id = run.card()["id"]
    path = "decisions" if bulk else f"reviews/{id}/decision"
    body = {"type": "approve"} | ({"review_ids": [id]} if bulk else {})
    first, again = (post("rosa", path, body) for _ in range(2))
    assert (first.status_code, again.status_code, again.text) == (200, 200, first.text)
    assert post("rosa", path, body | {"type": "reject"}).status_code == 422
    assert (run.ending(), run.actions().count("review.decided")) == ("succeeded", 1)
