# BASE needs Python 3.14, with venv. FORM is cpu or gpu.
ARG BASE=python:3.14-slim-bookworm

FROM ${BASE} AS build
ARG FORM=cpu
# PyPI's torch brings several gigabytes of CUDA, which only the gpu form needs.
ARG CPU_TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/probewall/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt \
    PIP_BUILD_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# The dependencies have a layer of their own, which a change of the source leaves alone.
RUN set -e; \
    python3 -m venv /opt/probewall; \
    python -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*p["dependencies"], *p["optional-dependencies"]["postgres"], sep="\n")' > requirements.txt; \
    case "$FORM" in \
        cpu) pip install --no-deps --index-url "$CPU_TORCH_INDEX" torch torchvision ;; \
        gpu) ;; \
        *) echo "FORM must be cpu or gpu, not $FORM" >&2; exit 1 ;; \
    esac; \
    pip install --requirement requirements.txt
COPY . .
RUN pip install --no-deps .

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home --home-dir /data probewall \
    && install -d -o probewall -g probewall -m 700 /data
COPY --from=build /opt/probewall /opt/probewall
ENV PATH=/opt/probewall/bin:$PATH PROBEWALL_DATA_DIR=/data HF_HOME=/data/huggingface
USER 10001:10001
WORKDIR /data
EXPOSE 8000
# The first start downloads and exports the model.
HEALTHCHECK --interval=10s --timeout=8s --start-period=10m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["probewall", "serve", "--host", "0.0.0.0"]
