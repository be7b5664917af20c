"""`ray up cluster.yaml` against moto, a mock of AWS, as far as a mock goes.

    python3 -m venv /opt/moto && /opt/moto/bin/pip install 'moto[server]'
    sudo .venv/bin/python scripts/aws_mock.py /opt/moto

It needs what lab.py needs. Ray's launcher makes the key, the security group and the head, and its
provider one worker of each type. Mock machines have no SSH, so their commands are only recorded.
"""

import json
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any
from unittest import mock

from lab import ROOT, check, new_lab

PORT = 5000


def make_profile() -> None:
    """What docs/clusters.md asks the user to do once."""
    import boto3

    iam = boto3.client("iam")
    trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}}
    document = {"Version": "2012-10-17", "Statement": [trust | {"Action": "sts:AssumeRole"}]}
    iam.create_role(RoleName="acnn-ray", AssumeRolePolicyDocument=json.dumps(document))
    policy = (ROOT / "configs/clusters/aws-policy.json").read_text()
    iam.put_role_policy(RoleName="acnn-ray", PolicyName="acnn-ray", PolicyDocument=policy)
    iam.create_instance_profile(InstanceProfileName="acnn-ray")
    iam.add_role_to_instance_profile(InstanceProfileName="acnn-ray", RoleName="acnn-ray")


def launch() -> tuple[dict[str, Any], list[str]]:
    """The cluster file as the head gets it, and what is copied to and run on the head."""
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
    from ray.autoscaler._private.commands import create_or_update_cluster

    runner = mock.Mock(**{"run.return_value": b""})
    with mock.patch.object(AWSNodeProvider, "get_command_runner", return_value=runner):
        config = create_or_update_cluster(
            str(ROOT / "cluster.yaml"), None, None, False, False, True, no_config_cache=True
        )
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    for name, kind in config["available_node_types"].items():
        if name != config["head_node_type"]:
            provider.create_node(kind["node_config"], {"ray-user-node-type": name}, 1)
    copies = [f"copy {call.args[1]}" for call in runner.run_rsync_up.call_args_list]
    return config, copies + [call.args[0] for call in runner.run.call_args_list]


def inside() -> None:
    import boto3

    from acnn_ray.distributed.capacity import scalable_workers

    make_profile()
    config, commands = launch()
    ec2 = boto3.resource("ec2")
    machines = {machine.instance_type: machine for machine in ec2.instances.all()}
    kinds = config["available_node_types"].values()
    check(set(machines) == {k["node_config"]["InstanceType"] for k in kinds}, f"{[*machines]} run")
    check(all(m.iam_instance_profile for m in machines.values()), "each with the profile")
    check(sum(m.instance_lifecycle == "spot" for m in machines.values()) == 1, "one of them spot")
    rules = [rule for group in ec2.security_groups.all() for rule in group.ip_permissions]
    check({r["FromPort"] for r in rules if r["IpRanges"]} == {22}, "only SSH is open")
    check("--dashboard-host=127.0.0.1" in commands[-1], "the dashboard listens on loopback")
    check("copy ~/.ray/auth_token" in commands, "the head gets the token")
    check(not any("ray-wheels" in command for command in commands), "and no nightly Ray")
    cpus, gpus = map(sum, zip(*scalable_workers(config), strict=True))
    check(gpus == 8, f"acnn-ray sees that it can scale to {cpus} CPUs and {gpus} GPUs")


def main(moto: Path) -> None:
    with new_lab() as lab:
        machine = lab.add("laptop")
        machine.start(moto / "bin/moto_server", "-H", "127.0.0.1", "-p", PORT)
        listening = ["nsenter", "-t", str(machine.pid), "--net", "ss", "-Hltn"]
        while str(PORT) not in subprocess.check_output(listening, text=True):
            time.sleep(0.5)
        # boto3 comes from moto's environment, after this one's own packages.
        borrowed = next(moto.glob("lib/python*/site-packages"))
        paths = (lab.env["PYTHONPATH"], sysconfig.get_path("purelib"), str(borrowed))
        output = machine.run(
            *("python", __file__, "inside"),
            PYTHONPATH=":".join(paths),
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{PORT}",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_ACCESS_KEY_ID="mock",
            AWS_SECRET_ACCESS_KEY="mock",
        )
        print(*(line for line in output.splitlines() if line.startswith("ok  ")), sep="\n")


if __name__ == "__main__":
    inside() if sys.argv[1] == "inside" else main(Path(sys.argv[1]).resolve())
