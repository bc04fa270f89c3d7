"""What a training job needs. It runs in detectron2's environment too, so it imports no more of trackmine than boxes."""
