"""The two pipelines. They meet in storage."""

import apache_beam as beam

from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import MiningJob
from trackmine.store.work import Work
from trackmine.transforms.commit_shards import CommitShards
from trackmine.transforms.mine_tracks import MineTracks
from trackmine.transforms.shard_sequences import Batch, ShardSequences
from trackmine.transforms.skip_finished import SkipFinished
from trackmine.transforms.write_tables import WriteTables


def mining_graph(pipeline: beam.Pipeline, batches: list[Batch], job: MiningJob, work: Work) -> None:
    _ = (
        pipeline
        | "Shard" >> ShardSequences(batches, work)
        | "Skip" >> SkipFinished(work)
        | "Mine" >> MineTracks(job, work)
        | "Commit" >> CommitShards(work)
    )


def publishing_graph(pipeline: beam.Pipeline, fingerprints: list[str], settings: MiningSettings, work: Work) -> None:
    _ = pipeline | "Sequences" >> beam.Create(fingerprints) | "Publish" >> WriteTables(work, settings)
