"""The audit of a set of images, from the run if it is current, and else made and stored there."""

from dataclasses import replace

from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit.request import AuditRequest, audit, reusable_audit
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.review import reviewed
from flint_cli.features.audit.stored import store_audit, stored_audit
from flint_cli.run.results import try_to_cache
from flint_cli.run.run import Run

# Testing each attribute by itself takes minutes, unless they are few and the images small.
MOST_PAIRED_ATTRIBUTES = 32


def current_audit(run: Run, images: ImageSet | None, request: AuditRequest) -> Audit | None:
    """With no `images`, only a stored audit will do. A run without maps can have none."""
    if images is None:
        stored = stored_audit(run)
        return stored and reviewed(stored, request.review)
    if stored := reusable_audit(run, images, request):
        return stored
    if not run.model.has_maps and not request.require:
        return None
    is_small = run.manifest.has_small_images and run.attribute_count <= MOST_PAIRED_ATTRIBUTES
    found = audit(run, images, replace(request, pairs=is_small and not request.deadline.is_set))
    try_to_cache(lambda: store_audit(found))
    return found
