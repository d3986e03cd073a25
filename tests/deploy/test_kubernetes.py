"""The manifests, before a real API server. No node runs them, so their commands are tried in the CPU image."""

import re
import subprocess
from copy import deepcopy

import httpx
import pytest
import yaml

from deploy.containers import DEPLOY, TOKEN, Logged, client_of, cluster_program, output_of
from foveate.demo.bundled import bundled_model
from support.servers import free_port, program, wait_for

MANIFESTS = DEPLOY / "kubernetes"


def manifest(name, kind):
    [found] = [it for it in yaml.safe_load_all((MANIFESTS / f"{name}.yaml").read_text()) if it["kind"] == kind]
    return found


def pod_of(workload):
    """As its controller would make it. The security level is enforced on pods, and only warns of their templates."""
    template = deepcopy(workload["spec"]["template"])
    for claim in workload["spec"].get("volumeClaimTemplates", []):
        name = claim["metadata"]["name"]
        template["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    return template | {"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"] | template["metadata"]}


WORKLOADS = {"serve": manifest("serve", "Deployment"), "watch": manifest("watch", "StatefulSet")}


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """kubectl(*arguments, text=None) -> its outcome, against a new API server."""
    folder, (store, peers, port) = tmp_path_factory.mktemp("cluster"), (free_port() for _ in range(3))
    key, certificate, tokens = folder / "key.pem", folder / "certificate.pem", folder / "tokens.csv"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    tokens.write_text(f"{TOKEN},admin,admin,system:masters\n")
    etcd = Logged(
        cluster_program("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls=http://127.0.0.1:{store}",
        f"--advertise-client-urls=http://127.0.0.1:{store}",
        f"--listen-peer-urls=http://127.0.0.1:{peers}",
        port=store,
    )
    server = Logged(
        cluster_program("kube-apiserver"),
        f"--etcd-servers=http://127.0.0.1:{store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # it would refuse that address
        f"--secure-port={port}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=foveate-tests",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.0.0.0/24",
    )
    login = [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={certificate}", f"--token={TOKEN}"]

    def kubectl(*arguments, text=None):
        command = [cluster_program("kubectl"), *login, *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True, env={"HOME": str(folder)})

    with etcd, server:
        server.wait_until(lambda: kubectl("get", "--raw=/readyz").returncode == 0)
        # The namespace, then what a cluster's controllers and its GPU set-up would add.
        kubectl("apply", "--validate=strict", "-f", MANIFESTS / "namespace.yaml").check_returncode()
        kubectl("create", "serviceaccount", "default", "--namespace=foveate").check_returncode()
        runtime = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}"
        kubectl("apply", "-f-", text=f"---\n{runtime}").check_returncode()
        yield kubectl


@pytest.fixture
def dry_run(kubectl):
    """dry_run(YAML) -> what kubectl made of it."""
    return lambda text: kubectl(
        "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f-", text=text
    )


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_api_server_accepts_the_manifest_and_its_pod(dry_run, name):
    text = f"{(MANIFESTS / f'{name}.yaml').read_text()}---\n{yaml.safe_dump(pod_of(WORKLOADS[name]))}"
    done = dry_run(text)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("created (server dry run)") == text.count("---\n") + 1


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("runAsNonRoot: true", "runAsNonRoot: false", 'violates PodSecurity "restricted'),
        ("readOnlyRootFilesystem", "readOnlyRoot", "unknown field"),
        ("nvidia.com/gpu: 1", "nvidia.com/gpu: 0.5", "must be an integer"),
    ],
)
def test_the_api_server_refuses_a_spoilt_pod(dry_run, right, wrong, complaint):
    done = dry_run(yaml.safe_dump(pod_of(WORKLOADS["watch"])).replace(right, wrong))
    assert done.returncode
    assert complaint in done.stderr


def test_the_replicas_change_only_together_with_the_shards(kubectl, dry_run, request):
    path = MANIFESTS / "watch.yaml"
    kubectl("apply", "-f", path).check_returncode()
    request.addfinalizer(lambda: kubectl("delete", "-f", path).check_returncode())

    def scale(count):
        return kubectl("scale", "--namespace=foveate", "statefulset/watch", f"--replicas={count}", "--dry-run=server")

    wait_for(lambda: "together" in scale(2).stderr)  # a policy takes a moment to come into force
    assert scale(0).returncode == 0
    fewer = path.read_text().replace("replicas: 3", "replicas: 2")
    assert "together" in dry_run(fewer).stderr
    assert dry_run(fewer.replace("$(REPLICA)/3", "$(REPLICA)/2")).returncode == 0


@pytest.fixture
def start(image, tmp_path):
    """start(name, *more, replica=1) -> that workload's container, with the bundled model and no cameras in reach."""
    (config := tmp_path / "config").mkdir()
    for name, text in manifest("watch", "ConfigMap")["data"].items():
        (config / name).write_text(re.sub(r"192\.0\.2\.\d+", "127.0.0.1", text))

    def container(name, *more, replica=1):
        [spec] = WORKLOADS[name]["spec"]["template"]["spec"]["containers"]
        mounts = {"/models/model.onnx": bundled_model()}
        for mount in spec["volumeMounts"]:
            folder = mounts[mount["mountPath"]] = tmp_path / mount["name"]
            if not folder.exists():
                image.new_volume(folder, mount["mountPath"])
        values = {"FOVEATE_TOKEN": TOKEN, "REPLICA": replica}
        environment = {it["name"]: values[it["name"]] for it in spec["env"]} | {"CAMERA_PASSWORD": "p@ss"}
        arguments = [re.sub(r"\$\((\w+)\)", lambda it: str(environment[it[1]]), word) for word in spec["args"]]
        return image.run(*arguments, *more, environment=environment, mounts=mounts)

    return container


@pytest.mark.parametrize("name", WORKLOADS)
def test_its_command_passes_its_probes_and_stops_cleanly(start, name):
    [spec] = WORKLOADS[name]["spec"]["template"]["spec"]["containers"]
    [port] = spec["ports"]
    with start(name) as container, client_of(port["containerPort"]) as kubelet:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            request = spec[probe]["httpGet"]
            assert request["port"] == port["name"]
            container.wait_until(lambda path=request["path"]: kubelet.get(path).is_success)
        assert kubelet.get("/metrics").status_code == httpx.codes.UNAUTHORIZED
        for host in (name, f"{name}.foveate:8000", f"{name}-1.{name}.foveate.svc.cluster.local:8000"):
            assert kubelet.get("/metrics", headers={"Host": host, "Authorization": f"Bearer {TOKEN}"}).is_success
        assert container.stop() == 0


def test_the_replicas_take_each_camera_once(start):
    spec, taken = WORKLOADS["watch"]["spec"], []
    for index in range(spec["replicas"]):
        log = output_of(start("watch", "--check", replica=spec["ordinals"]["start"] + index))
        taken += re.search(r"All is in order: (.*) with", log)[1].split(", ")
    assert sorted(taken) == sorted(yaml.safe_load(manifest("watch", "ConfigMap")["data"]["cameras.yaml"])["cameras"])
