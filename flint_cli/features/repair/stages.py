"""A whole repair: plan, tune, fit a new interpreter, and check. Like a training, it writes as it goes."""

from contextlib import ExitStack
from pathlib import Path

import torch

from flint_cli.classifiers.checkpoints import State, load_strictly
from flint_cli.config.recipe import Recipe
from flint_cli.config.repair import Tuning, default_steps
from flint_cli.cues import Bench
from flint_cli.data.samples import Source
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.audit import AuditRequest, current_audit
from flint_cli.features.fit import describe, interpret
from flint_cli.features.naming import carry
from flint_cli.features.repair.checking import check, unchanged
from flint_cli.features.repair.grouping import Known
from flint_cli.features.repair.mending import cut_at, mend, settled
from flint_cli.features.repair.output import RepairOutput
from flint_cli.features.repair.plan import Plan, announce
from flint_cli.features.repair.progress import Begun, begin, chosen_candidate, earlier_plan, note_candidate
from flint_cli.features.repair.refit import new_recipe, new_setup
from flint_cli.features.repair.request import OtherImages, RepairOptions, Request
from flint_cli.features.repair.sampling import gather
from flint_cli.features.repair.weights import copy_predictor, own_state, write_own_formats
from flint_cli.run.folders import claimed, clear_run
from flint_cli.run.format import METRICS, REPAIR_TUNING, REPAIRED_WEIGHTS
from flint_cli.run.images import remember_choosers
from flint_cli.run.repair import read_repair, write_repair
from flint_cli.run.run import Run
from flint_cli.run.scored import score_images
from flint_cli.support.distributed import from_rank_zero, rank
from flint_cli.support.errors import InputError
from flint_cli.support.files import write_bytes
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors, write_tensors
from flint_cli.verdict import review_path


def repair(run: Run, folder: Path, options: RepairOptions) -> RepairOutput | None:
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
        if plan.is_empty:
            return (
                RepairOutput(run, unchanged=unchanged(stages.test, run, plan, stages.others, folder)) if first else None
            )
        bench = stages.bench(plan)
        if not from_rank_zero((folder / METRICS).exists()):
            stages.make_run(bench, plan)
        return stages.finish(bench, plan) if first else None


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
        self.others = others = OtherImages.of(self.request)
        sets = [self.request.train, self.request.test, *filter(None, [others.validation, others.added])]
        self.known = Known.read(options.groups, options.factors, sets)
        self.begun = Begun.of(
            self.request, [*sets, *filter(None, [others.field])], self.known, self.tuning, self.recipe
        )
        self.training = self.request.training()
        self.test = score_images(run, self.request.test)

    def plan(self) -> Plan:
        earlier = None if self.restarts else earlier_plan(self.folder, self.begun, self.resume)
        plan = earlier or self.request.plan(self.training, self.known, self.others.field)
        if not plan.is_empty:
            announce(self.run, plan)
            if self.restarts:
                clear_run(self.folder)
            begin(self.folder, self.begun, plan, is_private=not self.recipe.thumbnails)
        return plan

    def bench(self, plan: Plan) -> Bench:
        """Experiments that judge the repair never have training images as hosts."""
        pool = ImagePool([self.test, self.training])
        return Bench(self.run, pool, plan.subject, eligible=torch.arange(len(pool)) < len(self.test))

    def make_run(self, bench: Bench, plan: Plan) -> None:
        weights = self.folder / REPAIRED_WEIGHTS
        stored = from_rank_zero(read_tensors(weights) if rank() == 0 and weights.exists() else None)
        state = stored or self._tune(bench, plan)
        # From the stored types, so that the run is of the very model that the user will load.
        load_strictly(self.cut.predictor.net, state, str(weights))
        setup = new_setup(self.run, self.recipe, self.cut.predictor, self.request.train, self.request.test)
        if rank() == 0 and not weights.exists():
            describe(self.folder, setup)
            write_tensors(weights, state)
            (self.folder / REPAIR_TUNING).unlink(missing_ok=True)
        log.info(f"The repaired weights are in {weights}. Now fitting a new interpreter to check them.")
        interpret(setup, self.folder)

    def finish(self, bench: Bench, plan: Plan) -> RepairOutput:
        old = self.run
        new = Run(self.folder, old.device, old.source, old.trusted)
        new.images_in_memory = old.images_in_memory if self.data.data is None else _in_memory(self.data.data)
        if record := read_repair(self.folder):
            log.info(f"{self.folder} is already finished.")
            return RepairOutput(old, new, record)
        if old.names.by_attribute:
            carry(new, old, self.request.test)
        decisions = review_path(old, self.request.options.review)
        if decisions.exists():
            write_bytes(review_path(new, None), decisions.read_bytes())
        write_own_formats(new)
        remember_choosers(new, old, self.others.validation)
        remember_choosers(new, new, self.others.added)
        request = AuditRequest(subject=plan.subject, download=False, field_images=self.others.field)
        audited = current_audit(new, self.request.test, request)
        record = check(bench, plan, self.known, audited, self.others, chosen_candidate(self.folder))
        write_repair(new, record, [old.path, *old.places])
        return RepairOutput(old, new, record, audited)

    def _tune(self, bench: Bench, plan: Plan) -> State:
        sizes = (len(self.request.train), len(self.run.classes), self.run.manifest.has_small_images)
        steps = self.tuning.steps or default_steps(*sizes, plan.edits_regions, self.tuning.batch_size)
        tuning = settled(self.request.options.tuning, self.run, plan.kinds == {"trait"})
        tuning = tuning.model_copy(update={"steps": steps})
        cut = cut_at(tuning.layer, self.run, self.cut.predictor, self.request.train)
        images = gather(cut, bench, plan, self.known, self.others, tuning)
        candidate = mend(images, self.known, tuning, self.folder / REPAIR_TUNING)
        if rank() == 0:
            note_candidate(self.folder, candidate)
        return own_state(self.run, self.cut.predictor)


def _in_memory(data: Path | Source) -> Source | None:
    return data if isinstance(data, Source) else None
