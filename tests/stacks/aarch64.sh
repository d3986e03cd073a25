#!/usr/bin/env bash
# aarch64.sh PYTHON WHEEL: the runtime's dependencies, with all of its extras, must have wheels for Linux on ARM.
set -euo pipefail
for version in 3.10 3.12; do
    "$1" -m pip install --dry-run --quiet --ignore-installed --target "$2.unused" --only-binary :all: \
        --python-version $version --platform manylinux2014_aarch64 $(seq -f '--platform=manylinux_2_%g_aarch64' 17 35) \
        "$2[cuda,openvino,serve]"
    echo "Every dependency resolves for aarch64 and Python $version."
done
