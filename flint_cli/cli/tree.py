from flint_cli.cli import options
from flint_cli.cli.session import open_run, session


def tree(
    run: options.RunDir = None,
    out: options.Out = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Draw the decision tree that stands in for the linear head.

    Example: `flint tree --run runs/new`
    """
    with session(quiet, as_json) as console:
        opened = open_run(run)
        from flint_cli.render.drawing import save_picture
        from flint_cli.render.tree import tree_picture

        fidelity = opened.metrics["tree_fidelity"]
        picture = tree_picture(opened.tree, opened.classes, opened.names, opened.examples, fidelity)
        path = save_picture((out or opened.path) / "tree.png", picture)
        if as_json:
            console.json({"run": str(opened.path), "tree_fidelity": fidelity, "picture": str(path)})
        else:
            console.line(f"Wrote {path}. The tree agrees with the classifier on {fidelity:.1%} of test images.")
