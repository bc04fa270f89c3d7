"""Boxes, masks, flow, stereo, egomotion and the ground plane."""
