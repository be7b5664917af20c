"""Two nodes from the real `ray up`, and every script of jobs/ through `ray job submit`.

    sudo .venv/bin/python scripts/two_nodes.py

It needs what lab.py needs, and sshd and rsync. The cluster file is own-machines.yaml with the
lab's addresses; the lab has no package index, so the nodes share this Python environment.
"""

import json
import shlex
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from lab import DASHBOARD, ROOT, Lab, Machine, check, new_lab, read, wait_for
from ruamel.yaml import YAML

HTTP_STATUS = """
import sys, requests
try:
    print(requests.get(sys.argv[1] + "/api/jobs/").status_code)
except requests.ConnectionError:
    print("refused")
"""


def with_sshd(lab: Lab, name: str, key: Path) -> Machine:
    machine = lab.add(name)
    exports = "".join(f"export {k}={shlex.quote(v)}\n" for k, v in machine.env.items())
    # For interactive shells alone, as in Debian's own file: Ray sets its workers' PYTHONPATH.
    (machine.disk / "home/.bashrc").write_text(f"[[ $- == *i* ]] || return\n{exports}")
    options = {
        "HostKey": key,
        "AuthorizedKeysFile": f"{key}.pub",
        "StrictModes": "no",
        "ListenAddress": machine.ip,
    }
    machine.run("sh", "-c", "mount -t tmpfs none /run && mkdir /run/sshd")
    machine.run(shutil.which("sshd"), "-f/dev/null", *(f"-o{k}={v}" for k, v in options.items()))
    return machine


def ray_up(lab: Lab) -> Machine:
    """Returns the user's machine, with the tunnel to the dashboard open."""
    laptop, key, file = lab.add("laptop"), lab.shared / "key", lab.shared / "cluster.yaml"
    laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    head, worker = (with_sshd(lab, name, key) for name in ("head", "worker"))
    config = YAML(typ="safe").load(ROOT / "configs/clusters/own-machines.yaml")
    config["provider"] |= {"head_ip": head.ip, "worker_ips": [worker.ip]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(key)}
    config["setup_commands"] = []
    for side in ("head", "worker"):
        config[f"{side}_start_ray_commands"][-1] += " --num-cpus=1"
    file.write_text(json.dumps(config))
    laptop.run("ray", "up", "--yes", "--no-config-cache", file)
    laptop.start("ray", "dashboard", file)

    def http_status(url: str) -> str:
        return laptop.run("python", "-c", HTTP_STATUS, url).strip()

    wait_for(lambda: http_status(DASHBOARD) != "refused", "the tunnel")
    check(http_status(DASHBOARD) == "401", "the dashboard wants the token")
    check(http_status(f"http://{head.ip}:8265") == "refused", "and is closed to the network")
    laptop.env |= {"RAY_AUTH_MODE": "token", "RAY_API_SERVER_ADDRESS": DASHBOARD}
    wait_for(lambda: worker.processes("ray::RuntimeEnvAgent"), "the worker")
    wait_for(lambda: len(listed(laptop, "nodes")) == 2, "two nodes")
    for node in (head, worker):
        node.run("python", "-c", "import acnn_ray.cli", cwd=Path("/"), status=1)
    print("Two nodes are up, and acnn-ray is installed on neither", flush=True)
    return laptop


def listed(laptop: Machine, kind: str, *options: str) -> list[dict[str, Any]]:
    output = laptop.run("ray", "list", kind, "--format=json", "--limit=10000", *options)
    return list(json.loads(output[output.index("[{") :].splitlines()[0]))


def submit(laptop: Machine, job: str, *arguments: Any, status: int = 0) -> str:
    print(f"jobs/{job}.py", *arguments, flush=True)
    command = ("ray", "job", "submit", "--working-dir", ".", "--", "python", f"jobs/{job}.py")
    return laptop.run(*command, *arguments, status=status)


def on_both(what: str, nodes: list[str]) -> None:
    counts = Counter(node[:8] for node in nodes)
    check(len(counts) == 2, f"{what} ran on both nodes: {dict(counts)}")


def tasks_on_both(laptop: Machine, what: str, name: str) -> None:
    tasks = listed(laptop, "tasks", f"--filter=name={name}", "--filter=state=FINISHED")
    last_job = max(task["job_id"] for task in tasks)
    on_both(what, [task["node_id"] for task in tasks if task["job_id"] == last_job])


def ranks_on_both(model: Path) -> None:
    ranks = read(model / "history.json")[-1]["workers"]
    on_both("DDP ranks", [rank["node"] for rank in ranks])
    check(ranks[0]["weights"] == ranks[1]["weights"], "and ended with equal weights")


def main() -> None:
    with new_lab(installed=False) as lab:
        laptop, out = ray_up(lab), lab.shared
        refusal = submit(laptop, "run", "quick", "--out", "runs/quick", status=1)
        check("would be lost" in refusal, "a folder that would not outlive the job is refused")

        submit(laptop, "run", "quick", "--out", out / "quick")
        summary = read(out / "quick/summary.json")
        auc, gain = summary["evaluation"]["auc"], summary["sensitivity"]["gain"]
        check(auc >= 0.82 and gain > 0, f"AUC {auc:.3f}, gain {gain:.1%}")
        ranks_on_both(out / "quick/model")

        sizes = zip(range(4), (12_000, 12_000, 1000, 1000), strict=True)
        small = [f"--set=samples.{number}.events={events}" for number, events in sizes]
        submit(laptop, "simulate", "quick", *small, "--out", out / "events")
        tasks_on_both(laptop, "Simulation tasks", "_write_chunk")

        submit(laptop, "train", "quick", out / "events", "--out", out / "model")
        ranks_on_both(out / "model")

        search = ("--set=tune.trials=4", "--set=tune.epochs=2", "--set=tune.grace_epochs=1")
        submit(laptop, "tune", "quick", out / "events", *search, "--out", out / "search")
        on_both("Tune trials", [t["node"] for t in read(out / "search/summary.json")["trials"]])

        measured = ("--evaluation", out / "quick/evaluation")
        submit(laptop, "toys", "quick", *measured, "--out", out / "toys")
        tasks_on_both(laptop, "Toy tasks", "_run_part")
        check(read(out / "toys/summary.json")["gain"] == gain, "and gave the run's gain")

        laptop.run("ray", "down", "--yes", out / "cluster.yaml")
        notebook = ("jupyter", "execute", ROOT / "notebooks/tune.ipynb")
        laptop.run(*notebook, ACNN_RAY_SEARCH=str(out / "search"), PYTHONPATH=str(ROOT))
        print("ok      the Tune notebook opens the experiment")


if __name__ == "__main__":
    main()
