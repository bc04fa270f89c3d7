"""The self-learning camera of Gaidon, Zen and Rodriguez-Serrano: a detector that teaches itself one stream."""
