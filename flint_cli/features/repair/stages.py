"""A whole repair: plan, tune, fit a new interpreter, and check. Like a training, it writes as it goes."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flint_cli.classifiers.checkpoints import State, load_strictly
from flint_cli.config.recipe import Recipe
from flint_cli.config.repair import Tuning
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Source
from flint_cli.features.audit import Audit, AuditRequest, audit_of, review_path
from flint_cli.features.fit import describe, interpret
from flint_cli.features.naming import CarryOptions, adopt, carry
from flint_cli.features.repair.checking import check
from flint_cli.features.repair.locating import Locator, given_groups
from flint_cli.features.repair.mending import cut_at, mend, settled, swappers
from flint_cli.features.repair.plan import Plan, announce
from flint_cli.features.repair.progress import Begun, begin, earlier_plan
from flint_cli.features.repair.refit import new_recipe, new_setup
from flint_cli.features.repair.request import RepairOptions, Request, labelled
from flint_cli.features.repair.weights import copy_predictor, own_state
from flint_cli.run.folders import claimed, clear_run
from flint_cli.run.format import METRICS, REPAIR_TUNING, REPAIRED_WEIGHTS
from flint_cli.run.images import open_images
from flint_cli.run.repair import RepairRecord, read_repair, write_repair
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages, score_images
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.errors import InputError
from flint_cli.support.files import write_bytes
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors, write_tensors


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """`run` is the repaired model's. With nothing to remove, there is no run and no `record`.

    `audit` is the new run's, if this call made one.
    """

    original: Run
    run: Run | None = None
    record: RepairRecord | None = None
    audit: Audit | None = None


def repair(run: Run, folder: Path, options: RepairOptions) -> Repair | None:
    """Under torchrun only the first process stores or returns a result."""
    first = rank() == 0
    if folder.resolve() == run.path.resolve():
        raise InputError(f"--out {folder} is the run to repair. Choose another.")
    with ExitStack() as stack:
        if first:
            stack.enter_context(claimed(folder, options.resume, options.force))
        stages = _Stages(run, folder, options)
        plan = from_rank_zero(stages.plan() if first else None)
        assert plan
        if not plan.targets:
            return Repair(run) if first else None
        locator = Locator(run, plan, stages.training.predictions, stages.groups)
        if not from_rank_zero((folder / METRICS).exists()):
            stages.make_run(locator)
        return stages.finish(plan, locator) if first else None


class _Stages:
    """Whatever can be wrong with the options is found on making it, before the long work."""

    def __init__(self, run: Run, folder: Path, options: RepairOptions):
        self.run = run
        self.folder = folder
        self.resume = options.resume
        self.restarts = options.force and not options.resume
        self.request = Request.of(run, options)
        self.tuning: Tuning = settled(options.tuning, run)
        self.recipe: Recipe = new_recipe(run, folder, options.data, options.settings)
        self.data = options.data
        self.cut = cut_at(self.tuning.layer, run, copy_predictor(run), self.request.train)
        self.validation = _validation_images(self.request, options)
        sets = [self.request.train, self.request.test, *([self.validation] if self.validation else [])]
        self.groups = given_groups(options.groups, sets)
        self.begun = Begun.of(self.request, sets, self.groups, self.tuning, self.recipe)
        self.training: ScoredImages = score_images(run, self.request.train)

    def plan(self) -> Plan:
        earlier = None if self.restarts else earlier_plan(self.folder, self.begun, self.resume)
        plan = earlier or self.request.plan(self.training)
        if plan.targets:
            announce(self.run, plan)
            if self.restarts:
                clear_run(self.folder)
            begin(self.folder, self.begun, plan, is_private=not self.recipe.thumbnails)
        return plan

    def make_run(self, locator: Locator) -> None:
        weights = self.folder / REPAIRED_WEIGHTS
        state = from_rank_zero(read_tensors(weights) if rank() == 0 and weights.exists() else None) or self._tune(
            locator
        )
        # From the stored types, so that the run is of the very model that the user will load.
        load_strictly(self.cut.predictor.net, state, str(weights))
        setup = new_setup(self.run, self.recipe, self.cut.predictor, self.request.train, self.request.test)
        if rank() == 0 and not weights.exists():
            describe(self.folder, setup)
            write_tensors(weights, state)
            (self.folder / REPAIR_TUNING).unlink(missing_ok=True)
        log.info(f"The repaired weights are in {weights}. Now fitting a new interpreter to check them.")
        interpret(setup, self.folder)

    def finish(self, plan: Plan, locator: Locator) -> Repair:
        old = self.run
        new = Run(self.folder, old.device, old.source, old.trusted)
        new.images_in_memory = old.images_in_memory if self.data.data is None else _in_memory(self.data.data)
        if record := read_repair(self.folder):
            log.info(f"{self.folder} is already finished.")
            return Repair(old, new, record)
        if old.names.by_attribute:
            adopt(carry(new, self.request.test, CarryOptions(old)))
        test = score_images(old, self.request.test)
        decisions = review_path(old, self.request.options.review)
        if decisions.exists():
            write_bytes(review_path(new, None), decisions.read_bytes())
        audited = audit_of(new, self.request.test, AuditRequest(subject=plan.subject, download=False))
        record = check(old, plan, self.training, test, locator.locate(test), audited)
        write_repair(new, record, [old.path, *old.places])
        return Repair(old, new, record, audited)

    def _tune(self, locator: Locator) -> State:
        validation = locator.locate(score_images(self.run, self.validation)) if self.validation else None
        pair = swappers(self.cut, locator.locate(self.training), validation, self.tuning)
        mend(*pair, self.tuning, self.folder / REPAIR_TUNING)
        return own_state(self.run, self.cut.predictor)


def _validation_images(request: Request, options: RepairOptions) -> ImageSet | None:
    if options.validation is None:
        return None
    images = labelled(open_images(request.run, options.validation, "test"), "--validation")
    if np.isin(images.samples.digests(), request.test.samples.digests()).mean() > 0.5:
        raise InputError("--validation names the test images, on which the repair is checked. Give others, or drop it.")
    return images


def _in_memory(data: Path | Source) -> Source | None:
    return data if isinstance(data, Source) else None
