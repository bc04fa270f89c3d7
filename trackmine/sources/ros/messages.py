"""Camera messages of ROS 1, ROS 2 and Foxglove, in one form."""

import base64
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from trackmine.sources.ros.opening import ZSTD_MAGIC
from trackmine.sources.ros.storage import Topic, decompress

_STAMPED = "builtin_interfaces/Time timestamp\nstring frame_id\n"
# For the ROS 2 bags that store no definitions.
_FOXGLOVE = {
    "CompressedImage": _STAMPED + "uint8[] data\nstring format",
    "CompressedVideo": _STAMPED + "uint8[] data\nstring format",
    "RawImage": _STAMPED + "uint32 width\nuint32 height\nstring encoding\nuint32 step\nuint8[] data",
}
CAMERA_TYPES = frozenset(
    {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
    | {package + name for package in ("foxglove_msgs/msg/", "foxglove.") for name in _FOXGLOVE}
)
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"


class ImageMessage(NamedTuple):
    stamp: int
    """The header's, in nanoseconds."""
    format: str
    """In lower case: a raw image's encoding, or a compressed one's format."""
    data: memoryview
    width: int | None = None
    """None for a compressed image."""
    height: int = 0
    step: int = 0
    is_big_endian: bool = False


def read_image(topic: Topic, data: bytes | memoryview) -> ImageMessage:
    """Parse a camera message. It raises ValueError if that is not one."""
    message = deserialize(topic, data)
    try:
        time = message.header.stamp if hasattr(message, "header") else message.timestamp
        stamp = time.sec * 10**9 + time.nanosec if hasattr(time, "sec") else time.seconds * 10**9 + time.nanos
        if not hasattr(message, "encoding"):
            return ImageMessage(stamp, message.format.lower(), memoryview(message.data))
        shape = message.width, message.height, message.step, bool(getattr(message, "is_bigendian", False))
        return ImageMessage(stamp, message.encoding.lower(), memoryview(message.data), *shape)
    except AttributeError as error:
        raise ValueError(f"its {topic.type} has no field {error.name}") from None


def deserialize(topic: Topic, data: bytes | memoryview) -> Any:
    """Parse a message of any type. It raises ValueError if that fails."""
    if topic.encoding == "cdr" and data[:4] == ZSTD_MAGIC:  # a ROS 2 bag may compress each message
        data = decompress(data, "zstd")
    try:
        return _parser(topic)(data)
    except (SerdeError, TypesysError, DecodeError, KeyError, TypeError, IndexError) as error:
        raise ValueError(f"it cannot be parsed as {topic.type}: {str(error)[:100]}") from None


@lru_cache(maxsize=64)
def _parser(topic: Topic) -> Callable[[bytes | memoryview], Any]:
    if topic.encoding == "protobuf":
        files = descriptor_pb2.FileDescriptorSet.FromString(base64.b64decode(topic.definition)).file
        return message_factory.GetMessages(files)[topic.type].FromString
    if topic.encoding not in ("ros1", "cdr"):
        raise ValueError(f"it is encoded as {topic.encoding}, and only ROS 1, CDR and Protobuf are read")
    store = get_typestore(Stores.EMPTY if topic.encoding == "ros1" else Stores.LATEST)
    if topic.type not in store.types:
        types = get_types_from_msg(topic.definition or _FOXGLOVE[topic.type.rpartition("/")[2]], topic.type)
        store.register({name: fields for name, fields in types.items() if name not in store.types})
    parse = store.deserialize_ros1 if topic.encoding == "ros1" else store.deserialize_cdr
    return lambda data: parse(data, topic.type)
