"""What became of each cue that was to go, as the audit measures it and the judge rules on it."""

import torch
from torch import Tensor

from flint_cli.cues import Bench, Cue, CueTest
from flint_cli.experiment import ERROR_RATE, Estimate, Measurement, mean_estimate
from flint_cli.experiment.changes import TopAnswers, judge_answers, paired_change
from flint_cli.experiment.judge import judge
from flint_cli.features.audit import Audit
from flint_cli.features.repair.plan import Plan, as_shortcut
from flint_cli.run.predictions import Predictions
from flint_cli.run.repair import Change, EffectChange, Figure, Judged
from flint_cli.support.progress import track
from flint_cli.support.statistics import groups_at

# Of the cues that have an edit. The new run's audit covers the others.
MOST_TESTED = 8


class Comparer:
    """Both classifiers get the same trials, from the old run's `bench`. `audited` is the audit of the new run."""

    def __init__(self, bench: Bench, plan: Plan, audited: Audit):
        self.bench = bench
        self.plan = plan
        self.audited = audited
        self.edited = [cue for cue in plan.tested if cue.kind != "trait"][:MOST_TESTED]
        self.swapped: list[tuple[Tensor, Tensor, Tensor]] = []

    def effects(self) -> list[EffectChange]:
        traits = [self._of_trait(cue) for cue in self.plan.tested if cue.kind == "trait"]
        if not self.edited:
            return traits
        after = Bench(self.audited.run, self.bench.images, eligible=self.bench.eligible)
        after.subject, after.finder = self.bench.subject, self.bench.finder
        return [self._of_edit(cue, after) for cue in track(self.edited, "Measuring effects", len(self.edited))] + traits

    def on_swapped(self, was: Predictions, now: Predictions) -> Judged | None:
        """The edited images of the trials so far. A class that was never a host is taken as it is."""
        if not self.swapped:
            return None
        hosts, old, new = (torch.cat(column) for column in zip(*self.swapped, strict=True))
        rest = (~torch.isin(was.labels, was.labels[hosts])).nonzero()[:, 0]
        rows = torch.cat([hosts, rest])
        before, after = (
            TopAnswers.of_logits(logits) + TopAnswers.of(own[rest]) for logits, own in ((old, was), (new, now))
        )
        groups = groups_at(self.bench.images.groups, rows)
        return judge_answers("swapped", was.labels[rows], before, after, groups, len(self.bench.run.classes))

    def _of_trait(self, cue: Cue) -> EffectChange:
        """Each audit has its counter-examples already."""
        old, new = (
            next((one.found for one in findings if cue.is_same(one.cue) or one.cue.is_same(cue)), None)
            for findings in (self.plan.shortcuts, self.audited.tested)
        )
        return self._change(cue, old, new)

    def _of_edit(self, cue: Cue, repaired: Bench) -> EffectChange:
        c = cue.class_index
        trials = 200 if self.bench.run.manifest.has_small_images else 64
        old, new = (CueTest(bench, cue, fixed=trials).run() for bench in (self.bench, repaired))
        if old.found is None or new.found is None:
            return self._change(cue, None, None)
        before, after = old.experiment.among(new.experiment.trials), new.experiment.among(old.experiment.trials)
        self.swapped.append((before.design.hosts[before.trials], before.edited, after.edited))
        donors = before.units(after.gains(c) - before.gains(c))
        groups = groups_at(before.groups, before.trials)
        # Each effect and each shift is one more chance to seem to have helped.
        alpha = ERROR_RATE / (2 * len(self.edited))
        was, now = (one.says(one.control, c) for one in (before, after))
        figures = {
            "interval": mean_estimate(after.leads(c) - before.leads(c), alpha, donors).clipped().interval,
            "control": paired_change(was, now, groups),
        }
        if old.found.shift and new.found.shift:
            moved = after.gains(c) / repaired.gaps[c].value - before.gains(c) / self.bench.gaps[c].value
            found = mean_estimate(moved, alpha, donors)
            shifts = {
                "before": figure_of(old.found.shift, old.found.images),
                "after": figure_of(new.found.shift, new.found.images),
            }
            figures["shift"] = Change(**shifts, change=found.value, interval=found.interval)
        return self._change(cue, old.found, new.found).model_copy(update=figures)

    def _change(self, cue: Cue, old: Measurement | None, new: Measurement | None) -> EffectChange:
        return EffectChange(
            **dict(as_shortcut(self.bench.run, cue)),
            class_name=cue.class_name,
            before=figure_of(old.effect, old.images) if old else None,
            after=figure_of(new.effect, new.images) if new else None,
            ruling=judge(new, cue.limits) if new else None,
        )


def figure_of(found: Estimate, images: int) -> Figure:
    return Figure(value=found.value, interval=found.interval, images=images)
