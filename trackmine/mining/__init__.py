"""What is done to one shard, and to one sequence's shards."""
