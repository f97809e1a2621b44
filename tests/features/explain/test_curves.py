import pytest

from flint_cli.output.pictures.curves import training_curves


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("fidelity", [0.0, 0.9])
def test_a_fit_without_loss_terms_draws_its_curves_without_a_warning(fidelity):
    picture = training_curves({"loss": [1.0], "fidelity": [fidelity], "accuracy": [0.0]})
    assert picture.size == (1210, 396)
