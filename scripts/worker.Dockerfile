# A worker for Dataflow, or for a Beam worker pool, with the default models' weights inside. From the repository root:
#
#   docker build -f scripts/worker.Dockerfile -t trackmine-worker .
#
# Python and Beam must have the versions of the machine that launches the job.
ARG PYTHON=3.11
ARG BEAM=2.76.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
# Dataflow mounts the GPU's driver under /usr/local/nvidia. torch brings the rest of CUDA.
ENV HF_HOME=/opt/weights TRACKMINE_CACHE=/var/cache/trackmine LD_LIBRARY_PATH=/usr/local/nvidia/lib64

COPY pyproject.toml constraints.txt README.md LICENSE /opt/trackmine/
COPY trackmine /opt/trackmine/trackmine
RUN pip install --no-cache-dir -c /opt/trackmine/constraints.txt '/opt/trackmine[dataflow,s3,dask]'

# Mining one shard fetches the weights, and converts them for CPUs.
RUN python -c "import trackmine; from trackmine.sources.demo import demo_clip; \
trackmine.mine(demo_clip(), '/tmp/warm', sample=0.01, workers=1)" && rm -r /tmp/warm

ENTRYPOINT ["/opt/apache/beam/boot"]
