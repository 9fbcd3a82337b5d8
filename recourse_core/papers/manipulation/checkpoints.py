"""Training in a folder, so that it can stop anywhere, and resume to the same weights as if it never had."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from recourse_core.papers.manipulation.encoding import MovableColumn
from recourse_core.papers.manipulation.shards import Searched, Shard, search_shard
from recourse_core.papers.manipulation.training import Trainer
from recourse_core.runs import WORK, Folder, deliver, is_delivered
from recourse_core.runs.fanout import HERE, Fanout
from recourse_core.runs.folder import parquet_bytes, part_name

CHECKPOINT = f"{WORK}/training.safetensors"
INSTANCES = "stage_2"
_GRADIENTS = f"{WORK}/gradients"


def first_stage(trainer: Trainer, folder: Folder, fanout: Fanout = HERE) -> None:
    """Brings the trainer to the folder's checkpoint, or else through stage 1."""
    if folder.exists(CHECKPOINT):
        trainer.restore(load(folder.read_bytes(CHECKPOINT)))
        return
    with fanout.progress("Steps of stage 1", trainer.rigging.first_steps) as advance:
        trainer.first_stage(advance)
    folder.write_bytes(CHECKPOINT, save(trainer.state()))


def due_shards(shards: Sequence[Shard], folder: Folder) -> list[Shard]:
    return [shard for shard in shards if not is_delivered(folder, _piece(shard))]


def search_training_rows(shard: Shard, columns: Sequence[MovableColumn], folder: Folder) -> None:
    """Writes the shard's counterfactuals, and its gradient."""
    found = search_shard(shard)
    figures = {"row": shard.rows, "term": shard.term, "success": found.success, "cost": found.costs}
    counterfactuals = {f"to.{column.name}": column.values(found.points) for column in columns}
    arrays = {f"gradient.{index}": part for index, part in enumerate(found.gradient)}
    arrays |= {"points": found.points, "costs": found.costs, "success": found.success}
    files = {
        part_name(f"{INSTANCES}/step={shard.step + 1}", shard.number): parquet_bytes(
            pd.DataFrame(figures | counterfactuals)
        ),
        _gradient_file(shard): save({name: np.ascontiguousarray(array) for name, array in arrays.items()}),
    }
    deliver(folder, _piece(shard), files)


def take_step(trainer: Trainer, shards: Sequence[Shard], folder: Folder) -> None:
    """Sums the shards' gradients, moves the network, and writes the checkpoint."""
    # A retry after a failed write must not move the network twice.
    if len(trainer.history) == shards[0].step:
        trainer.second_stage_step(shards, (_searched(shard, folder) for shard in shards))
    folder.write_bytes(CHECKPOINT, save(trainer.state()))
    folder.remove(_GRADIENTS)


def _searched(shard: Shard, folder: Folder) -> Searched:
    arrays = load(folder.read_bytes(_gradient_file(shard)))
    gradient = [arrays[f"gradient.{index}"] for index in range(2 * len(shard.layers))]
    return Searched(arrays["points"], arrays["costs"], arrays["success"], gradient)


def _piece(shard: Shard) -> str:
    return f"step-{shard.step:04d}-shard-{shard.number:06d}"


def _gradient_file(shard: Shard) -> str:
    return f"{_GRADIENTS}/{_piece(shard)}.safetensors"
