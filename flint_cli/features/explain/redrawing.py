"""The maximum activating samples, each redrawn to bring out what its attribute responds to."""

from dataclasses import dataclass

from flint_cli.config.recipe_files import validate
from flint_cli.data.imageset import ImageSet
from flint_cli.features.explain.samples import Mas, MasOptions, mas
from flint_cli.run.run import Run
from flint_cli.support.progress import log


@dataclass(frozen=True)
class AmpiOptions(MasOptions):
    """`objective` and `steps` are the recipe's unless given."""

    objective: str | None = None
    steps: int | None = None


def ampi(run: Run, images: ImageSet, options: AmpiOptions) -> Mas:
    settings = run.recipe.ampi.model_dump()
    settings["objective"] = options.objective or settings["objective"]
    settings["steps"] = options.steps or settings["steps"]
    result = mas(run, images, options, validate({"ampi": settings}, "The choice of AM+PI").ampi)
    pictures = [sample.amplified for pair in result.pairs for sample in pair.samples if sample.amplified]
    if failed := [picture for picture in pictures if picture.failed]:
        log.warning(
            f"AM+PI did not excite the attribute in {len(failed)} of {len(pictures)} pictures, so they show crops."
        )
    return result
