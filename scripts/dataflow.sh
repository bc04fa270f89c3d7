#!/bin/sh
# Mine on Google Cloud Dataflow. The arguments are those of `trackmine mine`. See docs/clusters.md.
#
#   PROJECT=my-project REGION=europe-west4 IMAGE=REGISTRY/trackmine-worker:0.1.0 \
#       scripts/dataflow.sh gs://bucket/videos --out gs://bucket/run
#
# Optional: GPU (such as nvidia-l4), MACHINE, MAX_MACHINES, and WHEEL, a build of trackmine to replace the image's.
set -eu

if [ -n "${GPU:-}" ]; then
    case $GPU in
        nvidia-l4) : "${MACHINE:=g2-standard-4}" ;;
        nvidia-tesla-t4) : "${MACHINE:=n1-standard-4}" ;;
        *) : "${MACHINE:?give a machine type that takes $GPU}" ;;
    esac
    # With a resource hint in its place, the service would choose the machine.
    set -- --device=cuda \
        "--dataflow_service_options=worker_accelerator=type:$GPU;count:1;install-nvidia-driver:latest" "$@"
fi
if [ -n "${WHEEL:-}" ]; then
    set -- "--extra_package=$WHEEL" "$@"
fi

exec trackmine mine --runner=DataflowRunner "--project=${PROJECT:?}" "--region=${REGION:?}" \
    "--sdk_container_image=${IMAGE:?}" --sdk_location=container --disk_size_gb=60 \
    "--machine_type=${MACHINE:-n2-standard-4}" "--max_num_workers=${MAX_MACHINES:-10}" "$@"
