"""The manual's examples that the tests can't run, each with its reason.

An entry is a piece of one shell command, or of one Python block, under the page that shows it. test_examples.py skips
what is named here. It fails for any other example that it can't run, and for an entry that names nothing.
"""

INSTALLS = "it installs packages"
RUNS_TESTS = "it runs the tests or the benchmarks"
GPU = "it needs a GPU"
JETSON = "it needs a Jetson"
CAMERA = "it needs a camera"
DOCKER = "it needs a Docker engine"
CLUSTER = "it needs a Kubernetes cluster"
TRITON = "it needs a Triton server"
SYSTEM = "it installs a system service, as root"

NOT_RUN = {
    "README.md": {
        "make demo": INSTALLS,
        "make test": RUNS_TESTS,
        "python3 -m venv": INSTALLS,
        "pip install": INSTALLS,
    },
    "models/README.md": {
        "python models/train.py": "it trains for half an hour",
        "python models/package.py": "it replaces the bundled model",
    },
    "docs/cameras.md": {
        "rtsp://": CAMERA,
        "openssl s_client": CAMERA,
        "export GATE_PASSWORD": CAMERA,
    },
    "docs/cpu.md": {"pip install": INSTALLS},
    "docs/deploy.md": {
        "docker ": DOCKER,
        "export FOVEATE_TOKEN": DOCKER,
        "sudo": SYSTEM,
    },
    "docs/development.md": {
        "make ": RUNS_TESTS,
        "python tests/docs/cli_page.py": "it rewrites docs/cli.md",
        "pip install": INSTALLS,
        "python -m fuzz": RUNS_TESTS,
    },
    "docs/events.md": {"sqlite3 ": "it needs the sqlite3 program, which the tests don't install"},
    "docs/export.md": {"pip install": INSTALLS},
    "docs/gpu.md": {
        "pip install": INSTALLS,
        ".engine": GPU,
    },
    "docs/jetson.md": {
        "sudo apt install": JETSON,
        "python3 -m venv": JETSON,
        "pip install": JETSON,
        "make wheelhouse": "it downloads a Jetson's packages",
        "--no-index -f wheelhouse": JETSON,
        "foveate build": GPU,
        "seg.engine": GPU,
    },
    "docs/kubernetes.md": {"kubectl ": CLUSTER},
    "docs/serving.md": {"pip install": INSTALLS},
    "docs/triton.md": {
        "tritonserver ": TRITON,
        "triton://": TRITON,
    },
}


def reason_to_skip(page, code):
    """Return why this command or Python block of a page is not run, or None if it must run."""
    reasons = (reason for piece, reason in NOT_RUN.get(page, {}).items() if piece in code)
    return next(reasons, None)
