# Its libtorch must be no older than the torch that exports, which pyproject.toml pins.
FROM nvcr.io/nvidia/tritonserver:26.12-py3
COPY requirements.lock /tmp/
RUN pip install --no-cache-dir -c /tmp/requirements.lock rapidocr onnxruntime pillow
# Speech, --descriptions and --explain run on the Python backend, with a second PyTorch.
ARG PYTHON_TORCH=true
RUN if [ "$PYTHON_TORCH" = true ]; then \
        pip install --no-cache-dir -c /tmp/requirements.lock torch torchvision transformers; \
    fi
COPY worker/deadpan/stack/triton_entrypoint.py /opt/deadpan/
# The same as TUNING_ENVIRONMENT in worker/deadpan/stack/triton.py.
ENV OMP_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456
ENV HF_HOME=/tmp/huggingface PYTHONDONTWRITEBYTECODE=1
USER triton-server
HEALTHCHECK --interval=10s --start-period=300s CMD ["curl", "-fs", "http://127.0.0.1:8000/v2/health/ready"]
CMD ["python3", "/opt/deadpan/triton_entrypoint.py", "/models", "/tmp/served-models", "tritonserver"]
