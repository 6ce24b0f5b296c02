"""`gpuagent verify` as a whole: real worker processes on several PoCL devices, and on the CPU."""

import signal
import threading
import time

import pytest
from typer.testing import CliRunner

from gpuagent.cli import app
from gpuagent.errors import AgentError
from gpuagent.report import read_run
from gpuagent.runner import integrity_suite, machine_run, supervisor, together
from gpuagent.runner.quarantine import Quarantine
from tests.measure.simulated_node import node_card


@pytest.fixture
def node(agent, cpu, monkeypatch):
    """Runs a command in this process, on cards with the given faults."""
    for name in ("GPUAGENT_HOME", "GPUAGENT_MACHINE_ID"):
        monkeypatch.setenv(name, agent.environment[name])
    monkeypatch.setattr(machine_run, "disturbances", list)
    monkeypatch.setitem(integrity_suite.PRODUCT_SIZES, "gpu", 256)
    monkeypatch.setattr(integrity_suite, "GEMM_SIZES", (256,))

    def run(faults, *arguments):
        monkeypatch.setenv("POCL_DEVICES", " ".join(["pthread"] * len(faults)))
        platform = cpu.routes["opencl"].partition(":")[0]
        cards = [node_card(number, platform, **own) for number, own in enumerate(faults)]
        monkeypatch.setattr(machine_run, "discover", lambda *_: [*cards, cpu])
        done = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
        return done, [read_run(line) for line in done.stdout.splitlines()]

    return run


def kinds(run):
    return [fault.kind for fault in run.verification.faults]


def test_each_card_of_a_node_gets_its_own_verdict(node, agent, monkeypatch):
    monkeypatch.setattr(supervisor, "PATIENCE_UNDER_LOAD", 6)
    ailing = {"CurrentClocksThrottleReasons": 0x44, "CurrPcieLinkWidth": 8}
    faults = [{}, {"errs": True}, {"hangs": True}, {"slowness": 1.2, "nvml": ailing, "xids": (79, 13)}]
    done, runs = node(faults, "verify", "--minutes", "0.01", "--expect-gpus", "5")
    sound, wrong, hung, ill = runs
    assert done.exit_code == 3
    assert [run.verification.verdict for run in runs] == ["pass", "fail", "untested", "fail"]
    assert (kinds(sound), kinds(wrong), kinds(hung)) == ([], ["wrong_answer"], ["untested"])
    assert kinds(ill) == ["health", "slowdown", "link", "slow", "slow"]
    assert [fault.kind for fault in sound.verification.node_faults] == ["missing"]
    assert "At matrix 0 [0, 0]" in wrong.verification.faults[0].reason
    assert "16.7% below" in ill.verification.faults[-1].reason
    assert (sound.health.serial, sound.health.xids, ill.health.xids) == ("0123456789", [], [13, 79])
    assert (sound.verification.hottest_c, sound.verification.load_watts) == (61, 299)
    for told in ("in slot 0000:03:00.0", "Reseat", "FAIL: 1 of 4"):
        assert told in done.stderr

    (state,) = agent.home.glob("machines/*")
    assert [hung.device.id in entry for entry in Quarantine(state).entries().values()] == [True]
    assert list(state.glob("journal/*")) == []

    # No card begins its arithmetic until all have finished with their memory.
    curves = [{load.name: load.curve for load in run.verification.loads} for run in (sound, wrong, ill)]
    assert max(own["memory"][-1].at for own in curves) <= min(own["arithmetic"][0].at for own in curves) + 0.1


def test_a_test_of_one_card_of_two_is_no_baseline_for_both(node, tmp_path):
    saved = str(tmp_path / "alone.jsonl")
    done, [run] = node([{}, {}], "verify", "--minutes", "0", "--device", "1", "--output", saved)
    assert (done.exit_code, run.verification.partial, "left idle" in done.stderr) == (0, True, True)
    with pytest.raises(AgentError, match="only some"):
        node([{}, {}], "verify", "--minutes", "0", "--baseline", saved)


def test_check_loads_its_cards_together(node, monkeypatch):
    meeting, real_wait = threading.Barrier(2, timeout=60), together.StartingLine.wait
    monkeypatch.setattr(together.StartingLine, "wait", lambda *own: (meeting.wait(), real_wait(*own))[1])
    done, runs = node([{}, {}], "check", "--minutes", "0", "--precision", "fp32")
    assert done.exit_code == 0
    assert [[result.status for result in run.results] for run in runs] == [["ok", "ok"]] * 2
    assert [run.verification for run in runs] == [None, None]


def test_a_card_that_is_late_holds_the_others_up_only_once(monkeypatch):
    monkeypatch.setattr(together, "START_PATIENCE", 0.05)
    line = together.StartingLine(2)
    line.wait(0, stage=0)
    monkeypatch.setattr(together, "START_PATIENCE", 60)
    line.wait(1, stage=0)
    assert line.wait(0, stage=1) < 30


def test_the_cpu_is_verified_without_a_server_or_kernels(agent, tmp_path):
    done = agent("verify", "--device", "cpu", "--minutes", 0, "--output", tmp_path / "node.jsonl")
    run = read_run((tmp_path / "node.jsonl").read_bytes())
    assert (done.returncode, run.verification.verdict, run.verification.baseline) == (0, "pass", None)
    assert [(result.backend, result.status) for result in run.results] == [("cpu", "ok")] * 2
    assert "Speed was not judged" in done.stdout


def test_ctrl_c_ends_the_load_at_once_and_gives_no_verdict(agent):
    with agent.start("verify", "--device", "cpu", "--minutes", 10, "--json") as process:
        while not list(agent.home.glob("**/journal/*.jsonl")):
            assert process.poll() is None, process.communicate()
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=30)
    assert (process.returncode, output, "Traceback" in errors) == (130, "", False)
    assert list(agent.home.glob("**/journal/*.jsonl")) == []
