from tests.support.console import Bench, eventually


def test_a_worker_that_drains_inside_a_subgraph_repeats_none_of_its_steps(forms, tmp_path):
    benches = {agent: Bench(tmp_path / agent) for agent in ("draining", "draining_unsaved")}
    runs = [forms.start(agent, {"bench": str(bench.folder)}) for agent, bench in benches.items()]
    for bench in benches.values():
        bench.pids()
    worker = forms.part("worker")
    worker.terminate()
    query = "SELECT 1 FROM interlock_worker WHERE name LIKE %s AND NOT ready"
    eventually(lambda: forms.sql(query, f"%:{worker.pid}"))
    for bench in benches.values():
        bench.touch("release")
    for run, bench in zip(runs, benches.values(), strict=True):
        assert (run.ending(120), bench.read()) == ("succeeded", ["held", "a", "b"])
        assert run.actions().count("run.running") == 2
