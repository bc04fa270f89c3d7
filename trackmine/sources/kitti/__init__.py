"""The KITTI data sets."""
