"""The tables of a run. docs/tables.md says what each column means."""

import pyarrow as pa

BOX_COLUMNS = ("x1", "y1", "x2", "y2")

_BOX = [(edge, pa.float32()) for edge in BOX_COLUMNS]
_TRACK = [("track_id", pa.string()), ("sequence", pa.string())]
_FRAME = [("sequence", pa.string()), ("frame", pa.int32())]
_UTC = pa.timestamp("us", tz="UTC")

# COCO's compressed run-length encoding: a row goes straight into pycocotools.
MASK = pa.struct([("size", pa.list_(pa.int32())), ("counts", pa.string())])
DETECTION = pa.struct([("label", pa.string()), ("score", pa.float32()), *_BOX])

SEQUENCES = pa.schema(
    [
        ("sequence", pa.string()),
        ("uri", pa.string()),
        ("kind", pa.string()),
        ("fingerprint", pa.string()),
        ("camera", pa.string()),
        ("frame_count", pa.int32()),
        ("duration", pa.float64()),
        ("start_time", _UTC),
        ("stereo", pa.bool_()),
        ("complete", pa.bool_()),
        ("missing", pa.bool_()),
    ]
)

FRAMES = pa.schema(
    [
        *_FRAME,
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("time", pa.float64()),
        ("locator", pa.string()),
        ("pose", pa.list_(pa.float64())),
        ("ground_plane", pa.list_(pa.float32())),
        ("stamp", pa.int64()),
    ]
)

KEYFRAMES = pa.schema(
    [
        *_FRAME,
        ("detections", pa.list_(DETECTION)),
        ("proposals", pa.int32()),
        ("ground", MASK),
        ("overhead", MASK),
        ("thumbnail", pa.binary()),
    ]
)

TRACKS = pa.schema(
    [
        *_TRACK,
        ("label", pa.string()),
        ("score", pa.float32()),
        ("first_frame", pa.int32()),
        ("last_frame", pa.int32()),
        ("frame_count", pa.int32()),
        ("representative_frame", pa.int32()),
        ("crop", pa.binary()),
    ]
)

OBSERVATIONS = pa.schema(
    [
        *_TRACK,
        ("frame", pa.int32()),
        *_BOX,
        ("measured", pa.bool_()),
        ("mask", MASK),
        *((axis, pa.float32()) for axis in "xyz"),
    ]
)

CROPS = pa.schema([*_TRACK, ("frame", pa.int32()), *_BOX, ("crop", pa.binary()), ("context", pa.binary())])

EMBEDDINGS = pa.schema([("track_id", pa.string()), ("embedding", pa.list_(pa.float32()))])

CLUSTERS = pa.schema(
    [
        ("track_id", pa.string()),
        ("cluster", pa.int32()),
        ("nearest_cluster", pa.int32()),
        ("outlier_score", pa.float32()),
        ("rare_rank", pa.int32()),
        ("rare_repeats", pa.int32()),
        ("repeat_of", pa.string()),
        ("suggested_name", pa.string()),
        ("suggestion_score", pa.float32()),
        ("background", pa.bool_()),
    ]
)

NAMES = pa.schema(
    [
        *_TRACK,
        ("name", pa.string()),
        ("verdict", pa.string()),
        ("time", _UTC),
        ("frame", pa.int32()),
        *_BOX,
        ("edit", pa.string()),
    ]
)

FINDINGS = pa.schema(
    [
        *_TRACK,
        ("label", pa.string()),
        ("score", pa.float32()),
        ("model", pa.string()),
        ("added", pa.bool_()),
        ("first_frame", pa.int32()),
        ("last_frame", pa.int32()),
        ("frame_count", pa.int32()),
    ]
)

FOUND_BOXES = pa.schema([*_TRACK, ("frame", pa.int32()), *_BOX, ("measured", pa.bool_()), ("score", pa.float32())])

CORRECTIONS = pa.schema(
    [
        *OBSERVATIONS,
        ("action", pa.string()),
        ("fingerprint", pa.string()),
        ("frame_time", pa.float64()),
        ("last_frame", pa.int32()),
        ("end_time", pa.float64()),
        ("label", pa.string()),
        ("score", pa.float32()),
        ("crop", pa.binary()),
        ("context", pa.binary()),
        ("representative", pa.bool_()),
        ("embedding", pa.list_(pa.float32())),
        ("embedder", pa.string()),
        ("time", _UTC),
        ("edit", pa.string()),
    ]
)

# What `detect` writes. `file` is the image's name, and null for a video.
DETECTIONS = pa.schema([*_FRAME, *DETECTION, ("file", pa.string())])

# One file a sequence, in the order of writing: a track is listed only once all of its rows are there.
MINED_TABLES = {
    "frames": FRAMES,
    "keyframes": KEYFRAMES,
    "observations": OBSERVATIONS,
    "crops": CROPS,
    "embeddings": EMBEDDINGS,
    "sequences": SEQUENCES,
    "tracks": TRACKS,
}
FINDING_TABLES = {"findings": FINDINGS, "found_boxes": FOUND_BOXES}
LOGS = {"names": NAMES, "corrections": CORRECTIONS}
TABLES = {**MINED_TABLES, "clusters": CLUSTERS, **FINDING_TABLES, **LOGS}

# Those that findings and corrections add to.
TRACK_TABLES = ("tracks", "observations", "crops", "embeddings")

ADDED_IN_VERSION_2 = {
    "sequences": ("missing",),
    "frames": ("stamp",),
    "crops": ("context",),
    "clusters": ("suggested_name", "suggestion_score", "background"),
}

# In the metadata of a file of `embeddings`: the revision of the model that made it, unless that is mining's own.
EMBEDDER_STAMP = b"trackmine.embedder"
