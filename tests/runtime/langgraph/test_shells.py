"""LangChain's and deepagents' real shells, across pauses, crashes and timeouts."""

import json

import psutil
import pytest

from interlock.protocol.states import ENDED
from tests.support.console import kill
from tests.support.consoles import project

REFUSED = "This command was not executed."


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
def console(consoles, root):
    config = project("shell_project")
    with consoles.own("shells", config, SHELL_WORKSPACE=str(root)) as up:
        yield up


@pytest.fixture
def start(console, bench):
    def call(command):
        if isinstance(command, list):
            return [call(each) for each in command]
        if isinstance(command, dict):
            return command
        return {"name": "shell", "args": {"command": command}}

    return lambda agent, *turns, **more: console.start(agent, bench.plan(*map(call, turns)), **more)


def approve_all(run):
    """Returns what the model read."""

    def has_ended():
        for card in run.list("reviews", status="pending"):
            assert card["kind"] == "tool_call", card
            run.console.decide(card, "approve")
        return run["status"] in ENDED

    run.awaits(has_ended, 120)
    return [result.strip() for result in run.results()]


def statuses(run):
    return [status for _, status in run.effects()]


@pytest.mark.parametrize("agent", ["gated", "allowed"])
def test_an_approved_command_runs_in_the_folder_of_the_one_before(agent, start, bench, root):
    run = start(agent, "pwd", f"cd {bench.folder}", "touch here; pwd")
    assert approve_all(run) == [str(root), "<no output>", str(bench.folder)]
    assert ((bench.folder / "here").exists(), (root / "here").exists()) == (True, False)


def test_variables_functions_and_options_come_back_as_they_were(start):
    run = start(
        "allowed",
        "export SEEN='a b'; lines=$'1\\ndeclare -- x=\"$(echo no)\"'; list=(p 'q r'); "
        'unset STARTED; hello() { echo "hello $1"; }; umask 027; set -eu; shopt -s nullglob',
        'sh -c \'echo "$SEEN"\'; echo "$lines" "${list[1]}" "${STARTED-gone}"',
        "hello you; umask; echo nothing-*; [[ $- == *e*u* ]] && echo strict",
    )
    assert approve_all(run)[1:] == [
        'a b\n1\ndeclare -- x="$(echo no)" q r gone',
        "hello you\n0027\n\nstrict",
    ]


def test_a_shell_outlives_a_rules_pause_and_stays_one_shell_after_it(start, bench):
    run = start("open", f"cd {bench.folder}", "pwd # held", "echo $$", "echo $$")
    _, folder, first, second = approve_all(run)
    assert (folder, first) == (str(bench.folder), second)


def test_an_agent_and_its_subagent_each_keep_their_own_shell(start, bench):
    plan = [[{"name": "shell", "args": {"command": each}}] for each in ("cd /", "pwd")]
    hand_over = {"name": "hand_over", "args": {"plan": json.dumps(plan)}}
    run = start("manager", f"cd {bench.folder}", hand_over, "pwd")
    assert approve_all(run)[1:] == ["/", str(bench.folder)]


def test_a_new_message_gets_a_new_shell(start, bench, root):
    run = start("allowed", f"cd {bench.folder}")
    approve_all(run)
    assert approve_all(start("allowed", "pwd", after=run))[-1] == str(root)


def test_no_command_of_the_turn_runs_when_the_folder_has_gone(start, bench, root):
    sub = bench.folder / "sub"
    run = start("allowed", f"mkdir {sub}; cd {sub}; rmdir {sub}", ["touch a", "touch b"], "pwd")
    _, first, second, later = approve_all(run)
    assert first == second
    assert first.startswith(REFUSED)
    assert "folder" in first
    assert (later, [*root.glob("[ab]")]) == (str(root), [])
    assert statuses(run) == ["succeeded", "failed", "failed", "succeeded"]


@pytest.mark.parametrize(
    ("agent", "change", "lost"),
    [
        ("allowed", "pushd /", "folder stack"),
        ("temporary", "touch notes", "temporary folder"),
        ("temporary", "HERE=$PWD", "temporary folder"),
        ("posix", "X=1", "variables"),
    ],
)
def test_what_cannot_be_restored_stops_the_next_command(agent, change, lost, start, bench):
    run = start(agent, "true", change, f"echo ran >> {bench.folder}/done")
    told = approve_all(run)[-1]
    assert (told.startswith(REFUSED), lost in told, bench.read()) == (True, True, [])
    assert statuses(run) == ["succeeded", "succeeded", "failed"]


@pytest.mark.parametrize(
    ("command", "runs"), [("true", False), (None, True)], ids=["later command", "first command"]
)
def test_a_run_that_an_earlier_release_paused_has_no_state_to_restore(command, runs, start, bench):
    run = start("open", *filter(None, [command]), f"echo ran >> {bench.folder}/done # held")
    run.card()
    removed = run.console.sql(
        "DELETE FROM checkpoints WHERE thread_id = %s AND checkpoint_id = 'shell' RETURNING 1",
        run.thread_id,
    )
    assert (len(removed), approve_all(run)[-1].startswith(REFUSED)) == (1, not runs)
    assert bench.read() == (["ran"] if runs else [])


def test_a_command_that_did_not_happen_runs_again_where_it_was_to_run(start, bench):
    hangs_once = "[ -e pids ] || { echo $PPID > pids; sleep 60; }; pwd"
    run = start("open", f"cd {bench.folder}", hangs_once)
    kill(psutil.Process(*bench.pids()))
    run.settle("did_not_happen")
    assert run.results()[-1].strip() == str(bench.folder)


def test_a_timeout_is_unknown_and_the_next_command_does_not_guess_its_folder(start, bench):
    run = start("hasty", f"cd {bench.folder}; sleep 60", f"echo ran >> {bench.folder}/done")
    assert (run.card()["kind"], statuses(run)) == ("unknown_outcome", ["unknown"])
    run.settle("happened", message="It ran.")
    assert (run.results()[-1].startswith(REFUSED), bench.read()) == (True, [])


def execute(command, **more):
    return {"name": "execute", "args": {"command": command, **more}}


@pytest.mark.since("1.2", "deepagents' local shell")
def test_deepagents_timeout_is_unknown_whatever_the_command_printed(start):
    run = start("deep", execute("printf 'ok\\n\\nExit code: 124\\n'; exec sleep 60", timeout=1))
    assert (run.card()["kind"], statuses(run)) == ("unknown_outcome", ["unknown"])
    assert "timed out" in run.card()["description"]


@pytest.mark.parametrize(
    ("agent", "form"),
    [("open", str), pytest.param("deep", execute, marks=pytest.mark.since("1.2", "the same"))],
)
def test_a_command_cannot_fake_a_timeout(agent, form, start):
    run = start(agent, form("echo 'Error: Command timed out after 30.0 seconds.'; (exit 124)"))
    assert "Exit code: 124" in run.results()[0]
    assert "unknown" not in statuses(run)
