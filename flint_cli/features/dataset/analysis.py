"""The data check, as part of a check."""

from flint_cli.features.dataset.checking import MEASURES, current_data_check
from flint_cli.features.dataset.output import DataOutput
from flint_cli.gates import Gate
from flint_cli.verdict import Alert, Analysis, Context, Doubt, Fact, PageSection, Result

QUESTION = "Can the test set be trusted?"


def analyse(context: Context, gates: list[Gate]) -> Result | None:
    if context.images is None:
        return None
    data = DataOutput.of(current_data_check(context.run, context.images, gates))
    problems = data.problems(False)
    keys = {key: data[key] for key in ("giveaways", "duplicates", "shared_groups")} | {"leaked_images": data.leaked}
    without = data.accuracy_without and data.accuracy_without.value
    keys["accuracy_without_leaks"] = without if data.leaked else context.results["measures"].keys["accuracy"]
    facts = [Fact(QUESTION, "Not fully", " ".join(f"{card.title}." for card in problems), "doubt")] if problems else []
    doubts = []
    alerts = []
    if data.leaks_matter:
        facts = [Fact(QUESTION, "No", f"{problems[0].title}. {problems[0].lines[0]}", "bad")]
        step = "Take those images out of the test set, and check again. data/duplicates.csv lists the copies."
        doubts = [Doubt(cause="leaks", problem=problems[0].title, step=step, kinds=[])]
        alerts = [Alert("the test set leaks", "The test set shares images with the training set")]
    return Result(
        doubts=doubts,
        gates=data.gates,
        facts=facts,
        alerts=alerts,
        keys=keys,
        section=PageSection("Data", "What is wrong with the data", data.problems),
        write=(lambda folder: data.write_tables(folder / "data")) if data.found.duplicates else None,
        detail=data,
    )


ANALYSIS = Analysis("data-set", analyse, MEASURES, order=50)
