import json
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from acnn_ray.distributed.capacity import Node, scalable_workers
from acnn_ray.distributed.cluster import Size
from acnn_ray.distributed.resources import refitted, training_workers
from acnn_ray.learning.settings import Training

DEFAULTS = YAML(typ="safe").load(files("ray.autoscaler") / "local/defaults.yaml")
AUTOSCALED = DEFAULTS | {
    "cluster_name": "logical",
    "provider": {
        # Its nodes are raylets on the head's machine. Ray's wheel lacks its default settings.
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
    },
    "max_workers": 3,
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 3, "GPU": 1}, "node_config": {}, "max_workers": 2},
        "cpu": {"resources": {"CPU": 16}, "node_config": {}, "max_workers": 5},
    },
}
ON_THE_CLUSTER = """
import json, ray
from acnn_ray.distributed import cluster, farm
from acnn_ray.distributed.resources import training_workers
from acnn_ray.learning.settings import Training
with cluster.session():
    cluster.connect()
    running, size = ray.cluster_resources().get("GPU", 0), cluster.size()
    given = list(farm.results(lambda _: len(ray.get_gpu_ids()), [0], label="", cpu_s=1, gpu=True))
    workers = training_workers(Training(), size)
print(json.dumps([running, size.cpus, size.gpus, given, vars(workers)]))
"""


def size_of(*nodes):
    nodes = tuple(Node(*node) for node in nodes)
    return Size(sum(n.cpus for n in nodes), sum(n.gpus for n in nodes), max(nodes).cpus, nodes)


def test_gpus_that_the_autoscaler_can_start_are_seen_and_used(lab):
    """With the autoscaler that `ray up` starts, and logical GPUs."""
    file, head_id = lab.shared / "cluster.yaml", "f" * 51 + "0" * 5
    file.write_text(json.dumps(AUTOSCALED))
    head = lab.ray_node(
        "head",
        *("--num-cpus=0", "--include-dashboard=false", f"--autoscaling-config={file}"),
        RAY_enable_autoscaler_v2="1",
        RAY_FAKE_CLUSTER="1",
        RAY_CLOUD_INSTANCE_ID=head_id,
        AUTOSCALER_UPDATE_INTERVAL_S="1",
    )
    said = head.run("python", "-c", ON_THE_CLUSTER)
    running, cpus, gpus, given, workers = json.loads(said.splitlines()[-1])
    assert (running, cpus, gpus, given) == (0, 3 + 3 + 16, 2, [1])
    assert (workers["count"], workers["gpu"], workers["feeders"]) == (2, True, 2)


def test_the_clusters_own_limit_bounds_its_node_types():
    assert scalable_workers(AUTOSCALED | {"max_workers": 1}) == [Node(3, 1)]
    assert scalable_workers({}) == []


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 10))
def test_workers_fit_on_nodes_of_any_sizes(cores, count):
    count = min(count, 2 * sum(cores))
    workers = training_workers(Training(workers=count), size_of(*((n, 0) for n in cores)))
    assert sum(n // workers.cpus for n in cores) >= count


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([(8, 0), (8, 0)], [(8, 0)], (2, False, 3.5)),
        ([(8, 0), (8, 0)], [(8, 0), (64, 0)], (2, False, 7.5)),
        ([(16, 4), (16, 4)], [(16, 4)], (4, True, 0.25)),
        ([(4, 0), (16, 2)], [(4, 0)], (2, False, 1.5)),
    ],
)
def test_training_fits_what_is_left_of_a_cluster(before, after, expected):
    workers = refitted(training_workers(Training(), size_of(*before)), size_of(*after))
    assert (workers.count, workers.gpu, workers.cpus) == expected
