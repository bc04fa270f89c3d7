"""The pretrained networks of mining and discovery: the proposer and the embedders."""
