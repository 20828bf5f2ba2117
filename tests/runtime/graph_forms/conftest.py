import json

import pytest


@pytest.fixture
def console(truth):
    return truth


@pytest.fixture
def talk(console, bench):
    return Talk(console, bench)


class Talk:
    """One thread, whichever key its agent keeps the messages under."""

    def __init__(self, console, bench):
        self.console, self.bench, self.run = console, bench, None

    def say(self, agent, *turns, before=()):
        messages = [*before, *self.bench.plan(*turns)["messages"]]
        return self._start(agent, messages)

    def told(self, before=()):
        """Sends the next message. Returns what the model read about each call, by its `what`."""
        asking = {"role": "user", "content": json.dumps({"bench": str(self.bench.folder)})}
        run = self._start(self.run["agent"], [*before, asking])
        assert run.ending() == "succeeded", run["error"]
        [line] = self.bench.read("read")
        pairs = [(call["args"].get("what"), text) for call, text in json.loads(line)]
        told = {what: text for what, text in pairs if what}
        assert len(told) == sum(bool(what) for what, _ in pairs), pairs
        return told

    def send(self, what, trouble="", tool="send", id=None):
        return self.bench.call(tool, id, what=what, trouble=trouble)

    def _start(self, agent, messages):
        input = {"chat" if agent in ("renamed", "dicts") else "messages": messages}
        self.run = self.console.start(agent, input, after=self.run)
        return self.run
