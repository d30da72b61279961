"""From examples to a trained network: holding rows out, measuring them, and choosing the sizes and the schedule."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from mmapmatrix._base import Array, Floats, config, counted, listed, quoted, require_memory
from mmapmatrix._load.encoder import Encoder, Role, roles_of
from mmapmatrix._load.features import require_some_weight
from mmapmatrix._models.examples import Examples, report_skipped, require_few_categories, require_real
from mmapmatrix._models.gram import Layout
from mmapmatrix._models.metrics import r_squared
from mmapmatrix._models.moments import Measures, measure_examples
from mmapmatrix._models.network_batches import Batch, Feeding, Scaling
from mmapmatrix._models.network_devices import Place
from mmapmatrix._models.network_inputs import Bins, Sizes, find_edges, level_starts
from mmapmatrix._models.network_layers import EmbeddingNetwork, Layers, Noise, NumberEmbeddings
from mmapmatrix._models.network_training import (
    AveragingTrainer,
    Schedule,
    Trainer,
    Validation,
    log_losses,
    squared_errors,
    train,
)
from mmapmatrix._models.outcomes import Outcomes
from mmapmatrix._models.validation import cutting_by_time, hold_out
from mmapmatrix._view.filter import kept_rows
from mmapmatrix._view.reduce import reduce
from mmapmatrix._view.splits import shard_rows
from mmapmatrix._view.time_order import time_index
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from mmapmatrix._models.network import Network

_BYTES_A_WEIGHT = 28  # with its gradient, Adam's two moments, its average, the best so far, and DDP's copy
_BYTES_A_SPARSE_WEIGHT = 16  # with the best so far, the next best, and the squares
_MOST_PLACES = 1 << 24  # of one feature, since a place is a float32
_VALIDATION_BATCH = 1024
_ROWS_A_RUN, _FEWEST_RUNS = 256, 64
_HELD_VALIDATION_CELLS = 1 << 23  # a validation set of up to this size is binned once and kept on the device


@dataclass(frozen=True)
class Rows:
    """Examples, and for a classifier the rules for their classes and each class's share."""

    examples: Examples
    outcomes: Outcomes | None = None
    shares: Floats | None = None

    @property
    def view(self) -> View:
        return self.examples.view

    @property
    def classes(self) -> Floats | None:
        return None if self.outcomes is None else self.outcomes.classes

    def of(self, view: View) -> Rows:
        return replace(self, examples=replace(self.examples, view=view))


@dataclass(frozen=True)
class Fit:
    means: Floats
    seen: int
    skipped: int
    arrays: dict[str, Array]


def fit_network(
    settings: Network, hidden: Sequence[int], rows: Rows, valid: Rows | None, place: Place, progress: bool | None
) -> Fit:
    view, spec, progress = rows.view, rows.examples.spec, progress if place.rank == 0 else False
    has_embeddings, held_out = settings.embedding_size > 0, valid
    units = [*hidden, len(spec.targets if rows.classes is None else rows.classes)]
    _require_room(rows.examples, settings.embedding_size, units)
    if valid is None and settings.early_stopping:
        with cutting_by_time("give the rows to stop on as valid"):
            parts = hold_out(view, settings.validation_fraction, settings.random_state, time_index(view) is not None)
        rows, held_out = map(rows.of, parts)
    validated = None if held_out is None else measure_examples(held_out.examples.encoder(), progress)
    measures = measure_examples(rows.examples.encoder(), progress)
    used = measures.rows + (validated.rows if validated is not None and valid is None else 0)
    report_skipped(view, spec.targets, used, "the fit")
    if validated is not None and not (measures.rows and validated.rows):
        raise ValueError(
            f"{listed(spec.targets)} is there in {counted(measures.rows, 'row')} to train on and {validated.rows:,} to "
            "validate on; give more rows, or early_stopping=False without valid"
        )

    scaling = Scaling.of(spec, measures)
    size = min(max(len(rows.view) // (128 * place.world_size), 32), 1024)
    size = size if settings.batch_size == "auto" else settings.batch_size
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):  # the caller's own random numbers stay as they were
        torch.default_generator.manual_seed(settings.random_state)
        network, bins, binning = (
            _embedding_network(settings, rows.examples, measures, scaling, units, size, place)
            if has_embeddings
            else (Layers([spec.width, *units]), None, {})
        )
    if rows.shares is not None:  # a rare class then takes no steps to become rare
        network.linear[-1].bias.data = torch.from_numpy(np.log(rows.shares).astype(np.float32))

    feeding = Feeding(scaling, place, bins)
    batches = feeding.batches(rows.examples, rows.classes, size, shuffle=True, seed=settings.random_state)
    loss = squared_errors if rows.classes is None else log_losses
    common = loss, place, settings.learning_rate_init, settings.alpha, size
    if isinstance(network, EmbeddingNetwork):
        trainer: Trainer = AveragingTrainer(network, *common, len(batches))
    else:
        trainer = Trainer(network, *common)
    rounds, validation = 1, None
    if held_out is not None and validated is not None:
        rounds = -(-len(batches) // config().network_round_steps) if has_embeddings else 1
        if rounds > 1 and len(sample := _sample(held_out.examples, validated)) < len(held_out.view):
            held_out = held_out.of(sample)
            validated = measure_examples(held_out.examples.encoder(), progress)
        validation = _validation(held_out, validated, feeding, max(size, _VALIDATION_BATCH), progress)
    patience = settings.n_iter_no_change if settings.early_stopping else math.inf
    schedule = Schedule(settings.max_iter, rounds, patience, settings.tol)
    history = train(trainer, batches, len(spec.targets), validation, schedule, progress)
    curves = {"loss_curve": history.losses, "validation_scores": history.scores, "epochs": history.epochs}
    arrays = {name: np.array(values) for name, values in curves.items()}
    arrays |= {"scales": scaling.scales, **binning, **history.weights}
    return Fit(scaling.means, measures.rows, len(view) - used, arrays)


def _require_room(examples: Examples, embedding_size: int, units: Sequence[int]) -> None:
    spec, inputs, dense, sparse = examples.spec, examples.spec.width, 0, 0
    if embedding_size:
        layout = Layout.of(spec)
        sizes = Sizes.of(layout, embedding_size)
        if layout.largest_levels > _MOST_PLACES:
            raise ValueError(
                f"{quoted(spec.features[layout.features[0]])} has {layout.largest_levels - 1:,} categories, and the "
                f"network takes at most {_MOST_PLACES - 1:,}; merge the rare ones, or leave it out of features"
            )
        inputs = len(layout.numeric) * sizes.number + len(layout.features) * sizes.category
        dense, sparse = len(layout.numeric) * sizes.number * 64, layout.level_count * sizes.category
    else:
        require_few_categories(spec)
    dense += sum(itertools.starmap(int.__mul__, itertools.pairwise([inputs, *units])))
    needed = _BYTES_A_WEIGHT * dense + _BYTES_A_SPARSE_WEIGHT * sparse
    require_memory(
        needed, f"training {dense + sparse:,} weights", "choose fewer features, or smaller hidden_layer_sizes"
    )


def _embedding_network(
    settings: Network,
    examples: Examples,
    measures: Measures,
    scaling: Scaling,
    units: Sequence[int],
    batch_size: int,
    place: Place,
) -> tuple[Layers, Bins, dict[str, Array]]:
    """A new network, its bins, and the arrays that a model keeps of those."""
    spec, stats, layout = examples.spec, measures.stats, Layout.of(examples.spec)
    edges = find_edges(_rows_that_count(examples, measures), spec)
    has_gaps = (stats.missing[layout.numeric] > 0) & (stats.count[layout.numeric] > 0)
    means, scales = scaling.means[layout.numeric], scaling.scales[layout.numeric]
    sizes = Sizes.of(layout, settings.embedding_size)
    counts = np.concatenate([[], *(np.append(scaling.means[at], 1) * measures.rows for at in layout.inputs)])
    most = batch_size * max(*units, len(layout.features))
    noise = Noise(min(most, most // batch_size * len(examples.view)), [settings.random_state, place.rank], place.device)
    numbers = NumberEmbeddings(edges, means, scales, sizes.number)
    network = EmbeddingNetwork(numbers, level_starts(layout), counts, sizes.category, units, noise)
    return network, Bins(spec, edges, means, has_gaps), {"edges": edges, "has_gaps": has_gaps}


def _outcome_encoder(examples: Examples) -> Encoder:
    """An encoder of the targets and weights alone."""
    require_real(examples.view)
    return Encoder(
        examples.view, examples.spec, [role for role in roles_of(examples.spec) if role is not Role.FEATURES]
    )


def _rows_that_count(examples: Examples, measures: Measures) -> View:
    """The rows that have a target and some weight."""
    view, stats = examples.view, measures.stats
    if stats.count[-1] == len(view):
        return view
    encoder = _outcome_encoder(examples)
    return kept_rows(view, lambda run: encoder.read(run).has_weight, encoder.scan_options()["step"], "measuring")


def class_weights(examples: Examples, outcomes: Outcomes, progress: bool | None) -> tuple[Floats, Floats]:
    """The classes that have some weight, rising, and those weights. Known classes are given by their numbers."""
    encoder, targets = _outcome_encoder(examples), examples.spec.targets
    if len(targets) > 1:
        raise ValueError(f"MLPClassifier takes one target, so fit a model for each of {listed(targets)}")

    def measure(run: View) -> tuple[int, Counter[float]]:
        rows = encoder.read(run)
        values = outcomes.checked(rows.targets, rows.has_weight, run)[rows.has_weight, 0]
        classes, numbers = np.unique(values, return_inverse=True)
        weights = np.bincount(numbers, None if rows.weights is None else rows.weights[rows.has_weight])
        return int(rows.has_target.sum()), Counter(dict(zip(classes.tolist(), weights.tolist(), strict=True)))

    def merge(earlier: tuple[int, Counter[float]], later: tuple[int, Counter[float]]) -> tuple[int, Counter[float]]:
        outcomes.require_few_classes(len(both := earlier[1] + later[1]))
        return earlier[0] + later[0], both

    count, found = reduce(
        examples.view, measure, merge, "counting classes", progress=progress, **encoder.scan_options()
    )
    if not count:
        report_skipped(examples.view, targets, 0, "the fit")
    require_some_weight(count, len(found))
    classes, weights = np.array(sorted(found.items()), np.float64).T
    return classes, weights


def _sample(examples: Examples, measures: Measures) -> View:
    """Evenly spread runs of the rows that count: enough to steer by, and if possible few enough to be held."""
    held = _HELD_VALIDATION_CELLS // (_ROWS_A_RUN * len(examples.spec.features))
    view, runs = _rows_that_count(examples, measures), min(config().network_validation_runs, max(held, _FEWEST_RUNS))
    if len(view) <= runs * _ROWS_A_RUN:
        return view
    firsts = np.arange(runs) * (len(view) - _ROWS_A_RUN) // (runs - 1)
    return view.select(np.add.outer(firsts, np.arange(_ROWS_A_RUN)).ravel())


def _validation(rows: Rows, measures: Measures, feeding: Feeding, size: int, progress: bool | None) -> Validation:
    spec, place = rows.examples.spec, feeding.place
    # Each rank takes its own shard, which may be empty, since nothing waits for it step by step.
    shard = rows.of(rows.view.with_rows(shard_rows(rows.view.rows, place.world_size, place.rank)))
    batches: Iterable[Batch] = feeding.batches(shard.examples, rows.classes, size, world_size=1)
    if rows.outcomes is None:
        name, baseline = "R²", (measures.stats.std / feeding.scaling.scales)[spec.width :] ** 2
    else:
        weights = class_weights(rows.examples, rows.outcomes, progress)[1]
        shares = weights / weights.sum()
        name, baseline = "D²", -np.array([shares @ np.log(shares)])
    if feeding.bins is not None and len(shard.view) * len(spec.features) <= _HELD_VALIDATION_CELLS:
        batches = list(batches)
    return Validation(batches, lambda losses: float(r_squared(losses, baseline).mean()), name)
