"""Which of an audit's experiments come first, and which are left out where there are too many."""

from collections import Counter

from flint_cli.engine.concepts import Concept
from flint_cli.engine.evidence import Evidence

# Concepts of each kind that are tried, and classes whose single attributes are. They bind only with many classes.
MOST_CONCEPTS = {"mark": 100, "context": 100, "object": 50}
MOST_PAIRED_CLASSES = 20


def suspected_classes(evidence: list[Evidence]) -> list[int]:
    """Those that take most of their evidence from marks and context first, and then those with most images."""

    def suspicion(c: int) -> tuple[float, int]:
        return (evidence[c].mark or 0) + (evidence[c].context or 0), evidence[c].images

    return sorted(range(len(evidence)), key=suspicion, reverse=True)


def most_telling_first(concepts: list[Concept], classes: list[int]) -> list[Concept]:
    """Marks, then contexts, then subjects; each in the order of `classes`."""
    places = {c: place for place, c in enumerate(classes)}
    return sorted(concepts, key=lambda concept: (list(MOST_CONCEPTS).index(concept.kind), places[concept.class_index]))


def beyond_the_cap(concepts: list[Concept]) -> list[bool]:
    counts: Counter[str] = Counter()
    beyond = []
    for concept in concepts:
        counts[concept.kind] += 1
        beyond.append(counts[concept.kind] > MOST_CONCEPTS[concept.kind])
    return beyond
