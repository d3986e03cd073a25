#!/usr/bin/env bash
# check.sh PYTHON PACKAGE [ALREADY...]: in a new environment away from the checkout, which ALREADY has some packages,
# a plain install must run the demo without torch, and then pass the runtime's tests.
set -euo pipefail
python=$(realpath "$(command -v "$1")") package=$2 repository=$(realpath "$(dirname "$0")/../..")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export FOVEATE_CACHE="$folder/cache"
unset FOVEATE_ASSETS FOVEATE_NO_SKIPS PYTHONPATH PYTHONDONTWRITEBYTECODE # the tests that need torch are skipped

"$python" -m venv venv
printf '%s\n' "${@:3}" >kept.txt
install() { venv/bin/pip install --quiet --no-compile --constraint kept.txt "$@"; }
(($# == 2)) || install "${@:3}"
install "$package"
if [[ $* == *opencv-python=* ]]; then # it shares a folder with the headless build, which works, but deserves a word
    grep 'opencv-python and opencv-python-headless overwrite' <(venv/bin/foveate doctor)
else
    venv/bin/foveate doctor
fi
venv/bin/foveate demo --frames 10 --save out
venv/bin/python -I "$repository/tests/stacks/plain_install.py"

install 'foveate[serve]' httpx hypothesis pycocotools pytest schemathesis
cd "$repository"
"$folder/venv/bin/pytest" -q -p no:cacheprovider --tb=short $(grep -v '^#' tests/stacks/runtime.txt)
