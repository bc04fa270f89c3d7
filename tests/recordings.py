"""Writers of recordings in every layout that trackmine reads."""

import struct
from datetime import datetime, timedelta
from fractions import Fraction

import av
import cv2
import numpy as np
from scipy.spatial.transform import Rotation

ROBOTCAR_START = 1_400_000_000_000_000  # microseconds
IMAGE_TO_VEHICLE = np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])


def panning(count, size=(96, 64), seed=0):
    """RGB pictures of a smooth random scene that slides by a pixel a frame."""
    width, height = size
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8 + 2, (width + count) // 8 + 2, 3), np.uint8)
    scene = cv2.resize(coarse, (width + count, height), interpolation=cv2.INTER_CUBIC)
    return [scene[:, index : index + width].copy() for index in range(count)]


def write_images(folder, pictures, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / name.format(index)), picture[..., ::-1] if picture.ndim == 3 else picture)
    return folder


def write_video(
    path, pictures, fps=10, codec="libx264", pixels="yuv420p", times=None, options=None, muxer=None, prepare=None
):
    """`times` are seconds, for a variable rate or a late start. `prepare(stream)` sets anything else."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tick = Fraction(1, 1000) if times else 1 / Fraction(fps)
    with av.open(str(path), "w", container_options=muxer) as container:
        stream = container.add_stream(codec, rate=fps, options={"g": "8"} | (options or {}))
        stream.pix_fmt, stream.codec_context.time_base, stream.codec_context.thread_count = pixels, tick, 1
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
                if prepare:
                    prepare(stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = round(times[index] / tick) if times else index, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_kitti_drive(day, count=6, size=(96, 64), cameras=(2, 3), drive="0001_sync", seed=0):
    """A car that drives north at 1 m a frame. Its cameras have a focal length of 100, and are 0.5 m apart."""
    folder = day / f"{day.name}_drive_{drive}"
    times = [datetime(2011, 9, 26, 13) + timedelta(seconds=index / 10) for index in range(count)]
    for camera in cameras:
        write_images(folder / f"image_0{camera}/data", panning(count, size, seed + camera), "{:010d}.png")
        (folder / f"image_0{camera}/timestamps.txt").write_text("".join(f"{time:%F %T.%f}123\n" for time in times))
    (folder / "oxts/data").mkdir(parents=True)
    for index in range(count):
        latitude = 49 + np.degrees(index / 6378137)
        (folder / f"oxts/data/{index:010d}.txt").write_text(f"{latitude:.13f} 8.4 110 0 0 {np.pi / 2} 0 0\n")
    date = "calib_time: 09-Jan-2012 13:57:47\n"
    projections = [
        f"P_rect_0{n}: 100 0 {size[0] / 2} {-50 * (n % 2)} 0 100 {size[1] / 2} 0 0 0 1 0\n" for n in range(4)
    ]
    (day / "calib_cam_to_cam.txt").write_text(date + "R_rect_00: 1 0 0 0 1 0 0 0 1\n" + "".join(projections))
    (day / "calib_velo_to_cam.txt").write_text(date + "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    (day / "calib_imu_to_velo.txt").write_text(date + "R: 1 0 0 0 1 0 0 0 1\nT: 0 0 0\n")
    return folder


def mosaic(picture, pattern="GBRG"):
    raw = np.empty(picture.shape[:2], np.uint8)
    for index, colour in enumerate(pattern):
        row, column = divmod(index, 2)
        raw[row::2, column::2] = picture[row::2, column::2, "RGB".index(colour)]
    return raw


def barrel(size, strength=0.04):
    """Two maps of shape (2, height, width): where each true pixel lies in a raw frame, and the reverse."""
    width, height = size
    centre = np.array([width - 1, height - 1]).reshape(2, 1, 1) / 2
    offsets = np.mgrid[:height, :width][::-1] - centre
    radii = np.hypot(*offsets) / np.hypot(*centre)
    true = np.linspace(0, 1.5, 1000)
    inverse = np.interp(radii, true * (1 - strength * true**2), true) / np.maximum(radii, 1e-9)
    return centre + offsets * (1 - strength * radii**2), centre + offsets * inverse


def write_robotcar(root, cameras, times, intrinsics=(100, 100, 48, 32), baseline=0.24, poses=None, odometry="vo"):
    """A traversal and its camera models under `root`.

    `cameras` maps a folder such as "stereo/left" to its true RGB pictures, with None for one that was not downloaded.
    `poses` are those of the left camera, with x right, y down and z forward.
    """
    traversal, models = root / "2014-05-13-16-53-20", root / "models"
    models.mkdir(parents=True, exist_ok=True)
    stamps = [ROBOTCAR_START + round(time * 1e6) for time in times]
    width = "narrow" if "stereo/centre" in cameras and "stereo/left" not in cameras else "wide"
    names = {"stereo/left": "stereo_wide_left", "stereo/centre": "stereo_narrow_left"}
    names["stereo/right"] = f"stereo_{width}_right"
    for camera, pictures in cameras.items():
        sensor, name = camera.partition("/")[0], names.get(camera, camera)
        (traversal / camera).mkdir(parents=True)
        (traversal / f"{sensor}.timestamps").write_text("".join(f"{stamp} 1\n" for stamp in stamps))
        present = {stamp: picture for stamp, picture in zip(stamps, pictures, strict=True) if picture is not None}
        table, inverse = barrel(next(iter(present.values())).shape[1::-1])
        for stamp, picture in present.items():
            raw = cv2.remap(picture, *inverse.astype(np.float32), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            cv2.imwrite(str(traversal / camera / f"{stamp}.png"), mosaic(raw, "GBRG" if sensor == "stereo" else "RGGB"))
        table.astype("<f8").tofile(models / f"{name}_distortion_lut.bin")
        mount = IMAGE_TO_VEHICLE.copy()
        mount[1, 3] = baseline if camera == "stereo/right" else 0
        np.savetxt(models / f"{name}.txt", [intrinsics, *mount], fmt="%.6f")
    if poses is not None:
        vehicle = [pose @ IMAGE_TO_VEHICLE.T for pose in poses]
        (_write_vo if odometry == "vo" else _write_ins)(traversal, stamps, vehicle)
    return traversal


def rigid(x=0, y=0, z=0, roll=0, pitch=0, yaw=0):
    """R = Rz·Ry·Rx."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_matrix(), (x, y, z)
    return pose


def _xyzrpy(pose):
    return [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX")[::-1]]


def _write_vo(traversal, stamps, vehicle):
    rows = ["source_timestamp,destination_timestamp,x,y,z,roll,pitch,yaw"]
    for index in range(1, len(stamps)):
        step = _xyzrpy(np.linalg.inv(vehicle[index - 1]) @ vehicle[index])
        rows.append(",".join(map(str, [stamps[index], stamps[index - 1], *step])))
    (traversal / "vo").mkdir()
    (traversal / "vo/vo.csv").write_text("\n".join(rows) + "\n")


def _write_ins(traversal, stamps, vehicle):
    mount = (-1.5, 0.1, 1.2, 0.01, 0.05, -0.02)
    rows = [
        "timestamp,ins_status,latitude,longitude,altitude,northing,easting,down,utm_zone,"
        "velocity_north,velocity_east,velocity_down,roll,pitch,yaw"
    ]
    for stamp, pose in zip(stamps, vehicle, strict=True):
        x, y, z, *angles = _xyzrpy(rigid(5_735_000, 620_000, -110, yaw=1) @ pose @ rigid(*mount))
        rows.append(",".join(map(str, [stamp, "INS_SOLUTION_GOOD", 51.7, -1.2, 110, x, y, z, "30U", 0, 0, 0, *angles])))
    for file, text in {
        traversal / "gps/ins.csv": "\n".join(rows),
        traversal.parent / "extrinsics/ins.txt": " ".join(map(str, mount)),
    }.items():
        file.parent.mkdir()
        file.write_text(text + "\n")


def write_calibration(path, **entries):
    """In whichever of OpenCV's formats the suffix names."""
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in entries.items():
        storage.write(name, value if isinstance(value, int) else np.array(value, float))
    storage.release()
    return path


def write_heic(path, picture, columns=2):
    """A HEIC whose one image is a row of HEVC tiles, as a phone's is a grid of them (ISO/IEC 23008-12)."""

    def box(kind, *parts, version=None):
        content = (b"" if version is None else bytes([version, 0, 0, 0])) + b"".join(parts)
        return struct.pack(">I", 8 + len(content)) + kind + content

    height, width = picture.shape[:2]
    options = {"x265-params": "log-level=none:pools=none:frame-threads=1:keyint=1:qp=10:range=full"}
    video = write_video(
        path.with_suffix(".mp4"), np.hsplit(picture, columns), codec="libx265", pixels="yuvj420p", options=options
    )
    with av.open(str(video)) as container:
        configuration = container.streams.video[0].codec_context.extradata
        tiles = [bytes(packet) for packet in container.demux() if packet.size]
    video.unlink()
    items = [struct.pack(">4B2H", 0, 0, 0, columns - 1, width, height), *tiles]
    ids = range(1, len(items) + 1)
    sizes = (box(b"ispe", struct.pack(">2I", side, height), version=0) for side in (width, width // columns))
    properties = box(b"ipco", *sizes, box(b"hvcC", configuration))
    uses = [struct.pack(">H", each) + (b"\1\1" if each == 1 else b"\2\2\x83") for each in ids]
    infos = [
        box(b"infe", struct.pack(">2H", each, 0), b"grid\0" if each == 1 else b"hvc1\0", version=2) for each in ids
    ]
    infos[1:] = [info[:11] + b"\1" + info[12:] for info in infos[1:]]  # the tiles are hidden

    def header(start):
        offsets = start + np.cumsum([0, *map(len, items)])
        places = [struct.pack(">3H2I", each, 0, 1, offsets[each - 1], len(items[each - 1])) for each in ids]
        return box(b"ftyp", b"heic", bytes(4), b"mif1heic") + box(
            b"meta",
            box(b"hdlr", bytes(4), b"pict", bytes(13), version=0),
            box(b"pitm", b"\0\1", version=0),
            box(b"iloc", struct.pack(">2BH", 0x44, 0, len(items)), *places, version=0),
            box(b"iinf", struct.pack(">H", len(items)), *infos, version=0),
            box(b"iref", box(b"dimg", struct.pack(f">{columns + 2}H", 1, columns, *ids[1:])), version=0),
            box(b"iprp", properties, box(b"ipma", struct.pack(">I", len(items)), *uses, version=0)),
            version=0,
        )

    path.write_bytes(header(len(header(0)) + 8) + box(b"mdat", *items))
    return path
