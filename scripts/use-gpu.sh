#!/bin/sh
# Swaps ONNX Runtime and FAISS for their CUDA builds in one environment: use-gpu.sh [PYTHON]
set -eu
python=${1:-python}
# Twins share their files, so all four go first; removing one later would break the other.
"$python" -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu faiss-cpu faiss-gpu
"$python" -m pip install --quiet 'onnxruntime-gpu[cuda,cudnn]>=1.32' 'faiss-gpu>=1.15'
