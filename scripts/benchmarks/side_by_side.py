"""Every fold, variant and seed of an experiment at once on one GPU, which a single small network cannot fill.

    python -m scripts.benchmarks.side_by_side EXPERIMENT DATA OUT [--seeds 0,1,2] [--only a,b] [options of training]

Each run has the step, the schedule and the augmentation that `csam experiment` would give it, and ends as an ordinary
run in OUT/seed_S/VARIANT. Only the random draws differ: runs that augment alike take their volumes from one stream,
each passing over its own validation cases. An unfinished run starts again.
"""

import gc
import math
import multiprocessing
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fire
import torch
from torch.utils.data import DataLoader

from csam_monai.bundle.entries import needed_by
from csam_monai.bundle.folders import config_files
from csam_monai.bundle.runner import build
from csam_monai.data import Split
from csam_monai.data.cache import CaseCache, hash_of
from csam_monai.io.weights import load_tensors, load_weights, save_weights
from csam_monai.studies.crossval import cross_validate
from csam_monai.studies.experiment import variants_of
from csam_monai.training.graphed import GraphedStep
from csam_monai.training.objective import Objective
from csam_monai.training.samples import Batches, Sample, Samples
from csam_monai.training.schedules import Rates
from csam_monai.training.trainer import START_METHOD

GPU = torch.device("cuda", 0)
RUNS_AT_ONCE, STEPS_AHEAD, WORKERS = 15, 8, 4


@dataclass(frozen=True)
class Job:
    files: Sequence[Path]
    options: dict[str, Any]

    def build(self, *ids: str, **changes: Any) -> list[Any]:
        return build(self.files, ids, **self.options | changes)

    @property
    def weights(self) -> Path:
        return Path(f"{self.options['output_dir']}.pt")


class Feed:
    """Augmented volumes of all the cases, epoch after epoch."""

    def __init__(self, job: Job) -> None:
        (trainer,) = job.build("train#trainer", fold="all", device="cpu")
        data, self.seed = trainer.training_run.data, trainer.recipe.seed
        cache = CaseCache(Path(data.cache_dir), data.analysis.pipeline.preprocessing, data.settings)
        with ThreadPoolExecutor(WORKERS) as threads:
            self.cases, self.facts = data.train, list(threads.map(cache.prepare, data.train))
        self.samples = Samples(self.cases, cache, data.augmentation, data.analysis.target, None)

    def training_cases(self, split: Split) -> set[int]:
        """As in training, a patient whose images are held out under another name is left out."""
        pairs = list(zip(self.cases, self.facts, strict=True))
        images = {facts.fingerprint for case, facts in pairs if case in split.not_for_training}
        patients = {case.patient for case, facts in pairs if facts.fingerprint in images}
        return {index for index, case in enumerate(self.cases) if case.patient not in patients}

    def volumes(self, epochs: int) -> Iterator[tuple[int, Sample]]:
        keys = [key for (key,) in Batches(len(self.cases), 1, self.seed, range(epochs))]
        workers = {
            "num_workers": WORKERS,
            "prefetch_factor": 4,
            "pin_memory": True,
            "multiprocessing_context": START_METHOD,
        }
        loader = DataLoader(self.samples, None, sampler=keys, collate_fn=_contiguous, **workers)
        return zip((case for case, _ in keys), loader, strict=True)


def _contiguous(samples: list[Sample]) -> Sample:
    (sample,) = samples
    return Sample(sample.image.contiguous(), sample.target.contiguous())


class Learner:
    def __init__(self, job: Job, feeds: dict[str, Feed]) -> None:
        torch.manual_seed(job.options["seed"])
        parts = job.build("config", "task", "network", "train#inferer", "loss", "optimizer", "schedule")
        config, task, self.network, inferer, loss, optimizer, schedule = parts
        key = hash_of(needed_by(config.snapshot(), ["preprocessing", "augmentation", "seed", "dataset_dir"]))
        self.feed = feeds[key] = feeds.get(key) or Feed(job)
        self.cases = self.feed.training_cases(Split(self.feed.cases, config["fold"], config["splits"]))
        self.job, self.done, self.epochs = job, 0, math.ceil(config["steps"] / len(self.cases))
        objective = Objective(task, self.network.to(GPU), inferer, loss, config["precision"])
        self.step, self.rates = GraphedStep(objective, optimizer, config["clip_norm"], GPU), Rates(optimizer, schedule)
        self.queued: deque[torch.cuda.Event] = deque()

    def learn_from(self, case: int, sample: Sample) -> None:
        steps = self.epochs * len(self.cases)
        if case not in self.cases or self.done == steps:
            return
        with torch.cuda.stream(self.step.stream), self.rates.for_step(self.done, steps):
            self.step(sample)
        self.done += 1
        self.queued.append(self.step.stream.record_event())
        if len(self.queued) > STEPS_AHEAD:
            self.queued.popleft().synchronize()


def train_together(jobs: Sequence[Job]) -> float:
    """Writes each job's `weights`, and returns the seconds that all took."""
    feeds: dict[str, Feed] = {}
    by_feed, started = defaultdict(list), time.perf_counter()
    for job in jobs:
        learner = Learner(job, feeds)
        by_feed[learner.feed].append(learner)
    streams = {feed: feed.volumes(max(one.epochs for one in learners)) for feed, learners in by_feed.items()}
    gc.collect()  # a graph that was freed during another's recording would spoil it
    while streams:
        for feed, stream in list(streams.items()):
            if (volume := next(stream, None)) is None:
                del streams[feed]
                continue
            for learner in by_feed[feed]:
                learner.learn_from(*volume)
    torch.cuda.synchronize()
    for learner in (one for learners in by_feed.values() for one in learners):
        learner.job.weights.parent.mkdir(parents=True, exist_ok=True)
        save_weights(learner.job.weights, learner.network)
    return time.perf_counter() - started


def finish(job: Job, seconds: float) -> None:
    """What training does after its last step: the bundle, and the scores of the validation cases."""
    (trainer,) = job.build("train#trainer", resume=True)
    run, network = trainer.training_run, trainer.network
    with run.opened():
        epochs = math.ceil(trainer.recipe.steps / len(run.data.train))
        run.begin(network, epochs, epochs * len(run.data.train))
        load_weights(network, load_tensors(job.weights), job.weights)
        run.save(network, {"epoch": epochs, "seconds": seconds, "network": network.state_dict()})
        run.finish()


def main(experiment: str, data: str, out: str, seeds: Sequence[int] = (0,), only: Any = None, **options: Any) -> None:
    _, bundle, variants = variants_of(experiment, Path(out), only, options)
    studies = [
        (Path(out, f"seed_{seed}", name).absolute(), overlays, settings | {"seed": seed})
        for seed in seeds
        for name, (overlays, settings) in variants.items()
    ]
    jobs = [
        Job(
            config_files(bundle, "train.json", overlays),
            settings | {"dataset_dir": data, "fold": fold, "output_dir": folder / f"fold_{fold}"},
        )
        for folder, overlays, settings in studies
        for fold in range(5)
        if not (folder / f"fold_{fold}" / "summary.json").is_file()
    ]
    with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as scorers:
        scoring = []
        for start in range(0, len(jobs), RUNS_AT_ONCE):
            seconds = train_together(together := jobs[start : start + RUNS_AT_ONCE])
            scoring += [scorers.submit(finish, job, seconds) for job in together]
        for scored in scoring:
            scored.result()
    for folder, overlays, settings in studies:
        cross_validate(bundle, data, folder, overlays, settings)


if __name__ == "__main__":
    fire.Fire(main)
