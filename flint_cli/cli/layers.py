import flint_cli
from flint_cli.cli import options
from flint_cli.cli.session import session
from flint_cli.cli.training import settings_from
from flint_cli.support.errors import listing
from flint_cli.support.progress import log


def layers(
    model: options.ModelSpec = None,
    weights: options.Weights = None,
    data: options.Data = None,
    assignments: options.Set = None,
    trust_code: options.Trust = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """List the layers of a model that an interpreter can read, and mark the default ones.

    Example: `flint layers --model mynet.py:build --set data.size=224`
    """
    with session(quiet, as_json) as console:
        from flint_cli.features.fit import HEADINGS

        settings = settings_from(assignments)
        result = flint_cli.layers(model, data, weights=weights, settings=settings, trust_code=trust_code)
        if as_json:
            console.json(result.to_dict())
            return
        console.table(HEADINGS, result.table())
        if result.repeated:
            log.info(f"Left out, as they run more than once per image: {listing(result.repeated, 3)}.")
        if result.unplaced:
            log.info(f"Left out, as their cells form no grid on the image: {listing(result.unplaced, 3)}.")
        log.info("Choose others with --layers A,B.")
