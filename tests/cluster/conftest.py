import json
import os
import sys
import uuid

import fsspec
import pytest

from tests.cluster.dask_cluster import DaskCluster
from tests.cluster.services import Service, free_ports
from tests.faults.conftest import clip, expected, reference  # noqa: F401
from trackmine.files import Location

KEY, SECRET = "tests", "not-a-secret"


@pytest.fixture(scope="package", autouse=True)
def no_cloud():
    """Before any client exists, every address that one may turn to is on loopback, and its credentials are dummies."""
    nowhere = f"127.0.0.1:{free_ports(1)[0]}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://{nowhere}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "STORAGE_EMULATOR_HOST": f"http://{nowhere}",
            "FSSPEC_GS_TOKEN": "anon",
            "GCE_METADATA_HOST": nowhere,
            "GCE_METADATA_IP": nowhere,
            "NO_GCE_CHECK": "true",
            "NO_PROXY": "127.0.0.1,localhost",
            "no_proxy": "127.0.0.1,localhost",
        }.items():
            patch.setenv(name, value)
        patch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        yield patch


@pytest.fixture(scope="package")
def seaweedfs(no_cloud, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.port.iceberg=0"]
    flags += ["-s3.config=users.json", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.max=30"]
    flags += ["-master.volumeSizeLimitMB=200", "-master.electionTimeout=1s"]
    command = ["weed", "server", *flags, *(f"-{name}={port}" for name, port in ports.items())]
    with Service(folder, command, ports["s3.port"]) as server:
        no_cloud.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
        Location("s3://tests").filesystem.mkdir("tests")
        yield server


@pytest.fixture(scope="package")
def gcs_emulator(no_cloud, tmp_path_factory):
    [port] = free_ports(1)
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host", "127.0.0.1", "--port", port]
    with Service(tmp_path_factory.mktemp("gcs"), [*command, "--default-bucket", "tests", "-M", "-q"], port) as server:
        no_cloud.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield server


@pytest.fixture(scope="module")
def s3(seaweedfs, clip):  # noqa: F811
    """A folder that holds `videos/street.mp4`."""
    return _with_clip("s3", clip)


@pytest.fixture(scope="module")
def gs(gcs_emulator, clip):  # noqa: F811
    return _with_clip("gs", clip)


@pytest.fixture(scope="module", params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def dask_cluster(s3, tmp_path_factory):
    with DaskCluster() as cluster:
        yield cluster.start(tmp_path_factory.mktemp("dask"), s3)


@pytest.fixture
def dask(dask_cluster):
    """With two idle workers, whatever the last test did to them."""
    dask_cluster.revive()
    dask_cluster.wait_until_idle()
    return dask_cluster


def _with_clip(protocol, file):
    folder = Location(f"{protocol}://tests/{uuid.uuid4().hex}")
    (folder / "videos" / file.name).write_bytes(file.read_bytes())
    return folder
