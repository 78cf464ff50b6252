#!/bin/sh
# Swaps ONNX Runtime and FAISS for their CUDA builds in one environment: use-gpu.sh [PYTHON]
set -eu
python=${1:-python}
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT

pip() {
    "$python" -m pip --quiet "$@"
}

# swap NAME REQUIREMENT: nothing is removed until the new build has been downloaded.
swap() {
    pip download --only-binary :all: --dest "$wheels" "$2" || return 1
    old=$("$python" -m pip freeze | grep -iE "^$1(-cpu|-gpu)?==" || true)
    # The builds share their files, so all go first; removing one later would break the other.
    [ -z "$old" ] || pip uninstall --yes $old || return 1
    pip install --no-index --find-links "$wheels" "$2" && return 0
    if [ -n "$old" ] && ! pip install $old; then
        echo "Could not put back $old. Install it again." >&2
        exit 1
    fi
    return 1
}

if ! swap onnxruntime 'onnxruntime-gpu[cuda,cudnn]>=1.32'; then
    echo "Cannot install onnxruntime-gpu here. ONNX Runtime and FAISS are as they were." >&2
    exit 1
fi
if ! swap faiss 'faiss-gpu>=1.15'; then
    echo "Cannot install faiss-gpu here, so galvan eval will search on the CPU." >&2
fi
