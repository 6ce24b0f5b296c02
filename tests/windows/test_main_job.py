import contextlib
import json
import locale
import socket
from pathlib import Path

from tests.windows.programs import Program, execute, free_port, get

# With --share, a loaded machine still gives figures.
CPU = ("--device", "cpu", "--share")
ONE_CASE = (*CPU, "--backend", "cpu", "--workload", "gemm", "--precision", "fp32", "--size", "64")
# Cases that end at once, and then a load that lasts.
LONG_RUN = (*CPU, "--backend", "cpu", "--workload", "gemm", "--size", "64", "--sustain", "600")


def results(run):
    return {(result["workload"], result["backend"], result["status"]) for result in run["results"]}


def stored(url):
    return get(f"{url}/api/v1/runs").json()["items"]


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


@contextlib.contextmanager
def serving():
    port = free_port()
    with Program("gpuboard", "serve", "--public", "--port", port) as server:
        server.wait_until(lambda: is_listening(port))
        yield server, f"http://127.0.0.1:{port}"


def wait_for_a_result(agent, home):
    """Output that is redirected shows no progress, so this looks for it among the files of the agent."""

    def is_saved():
        with contextlib.suppress(OSError):
            return any(b'"status":"ok"' in path.read_bytes() for path in home.glob("gpuagent/**/*.jsonl"))

    agent.wait_until(is_saved)


def test_the_code_page_cannot_spell_the_users_name():
    assert locale.getencoding() == "cp1252"
    assert not Path.home().name.isascii()


def test_start_measures_and_shows_this_machine():
    with Program("gpuboard", "start", "--no-browser", "--port", free_port(), *ONE_CASE) as start:
        url = start.wait_for(r"The dashboard is at (\S+)\. Ctrl-C")[1]
        [run] = stored(url)
        for page in ("", "machines", "findings", f"runs/{run['id']}"):
            assert "</html>" in get(f"{url}/{page}").text
        execute("gpuagent", "submit", *ONE_CASE)
        assert len(stored(url)) == 2
        assert start.press_ctrl_c() == 0


def test_ctrl_c_stops_start_while_it_measures(home):
    with Program("gpuboard", "start", "--no-browser", "--port", free_port(), *LONG_RUN) as start:
        wait_for_a_result(start, home)
        start.press_ctrl_c()


def test_run_measures_through_numpy_and_opencl():
    workloads = ("gemm", "fft", "pi")
    options = [word for name in workloads for word in ("--workload", name)]
    run = json.loads(execute("gpuagent", "run", *CPU, *options, "--size", "256", "--json"))
    assert results(run) == {(name, backend, "ok") for name in workloads for backend in ("cpu", "opencl")}


def test_verify_loads_the_cpu_through_numpy_and_opencl():
    for backend in ("cpu", "opencl"):
        run = json.loads(
            execute("gpuagent", "verify", *CPU, "--backend", backend, "--minutes", "0", "--json")
        )
        assert results(run) == {("check-copy", backend, "ok"), ("check-gemm", backend, "ok")}
        assert run["verification"]["verdict"] == "pass"


def test_a_lab_submits_backs_up_and_restores(home):
    with serving() as (server, url):
        assert str(home) in server.output
        token = execute("gpuboard", "token", "create", "张 三", "--scope", "submit")
        assert "张 三" in execute("gpuboard", "token", "list")
        execute("gpuagent", "login", url, stdin=token)
        execute("gpuagent", "configure", "--name", "实验室")
        execute("gpuagent", "submit", *ONE_CASE)
        [run] = stored(url)
        assert "实验室" in get(f"{url}/runs/{run['id']}").text
        backup = Path(execute("gpuboard", "backup", home).strip())
        execute("gpuboard", "token", "create", "later", "--scope", "read")
        execute("gpuboard", "restore", backup, code=1)
        server.press_ctrl_c()
    execute("gpuboard", "restore", backup)
    assert "later" not in execute("gpuboard", "token", "list")
    assert run["id"] in execute("gpuboard", "export")


def test_ctrl_c_saves_what_had_finished(home):
    with Program("gpuagent", "run", *LONG_RUN, "--output", "runs.jsonl") as agent:
        wait_for_a_result(agent, home)
        assert agent.press_ctrl_c() == 130
    assert ("gemm", "cpu", "ok") in results(json.loads(Path("runs.jsonl").read_bytes()))


def test_a_killed_run_leaves_no_worker_and_is_recovered(home):
    with serving() as (_, url):
        execute(
            "gpuagent", "login", url, stdin=execute("gpuboard", "token", "create", "lab", "--scope", "submit")
        )
        with Program("gpuagent", "submit", *LONG_RUN) as agent:
            wait_for_a_result(agent, home)
            agent.kill()
        execute("gpuagent", "submit", *ONE_CASE)
        runs = [get(f"{url}/api/v1/runs/{run['id']}").json() for run in stored(url)]
    assert [("gemm", "cpu", "ok") in results(run) for run in runs] == [True, True]
