"""The user's own stereo rig."""
