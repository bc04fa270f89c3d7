"""The two pipelines. They meet in storage."""

import apache_beam as beam

from trackmine.schemas.jobs import MiningJob
from trackmine.schemas.settings.mining import MiningSettings
from trackmine.schemas.shards import Plan
from trackmine.store.work import Work
from trackmine.transforms.commit_shards import CommitShards
from trackmine.transforms.mine_tracks import MineTracks
from trackmine.transforms.shard_sequences import ShardSequences
from trackmine.transforms.skip_finished import SkipFinished
from trackmine.transforms.write_tables import WriteTables


def mining_graph(pipeline: beam.Pipeline, plans: list[Plan], job: MiningJob, work: Work) -> None:
    _ = (
        pipeline
        | "Shard" >> ShardSequences(plans)
        | "Skip" >> SkipFinished(work)
        | "Mine" >> MineTracks(job, work)
        | "Commit" >> CommitShards(work)
    )


def publishing_graph(
    pipeline: beam.Pipeline, stale: list[tuple[Plan, str]], settings: MiningSettings, work: Work
) -> None:
    _ = pipeline | "Sequences" >> beam.Create(stale) | "Publish" >> WriteTables(work, settings)
