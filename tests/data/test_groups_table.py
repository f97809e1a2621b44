import numpy as np
import pytest

from flint_cli.data.image_table import read_groups
from flint_cli.data.samples import Samples
from flint_cli.support.errors import InputError


@pytest.fixture
def samples(tmp_path):
    paths = [tmp_path / "set/test" / name for name in ("cat/a.png", "cat/007.jpg", "dog/c.png")]
    for path in [*paths, *(tmp_path / "set/train" / name for name in ("cat/a.png", "dog/c.png", "dog/z.png"))]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return Samples.of_files(paths, ["cat", "cat", "dog"], tmp_path / "set/test")


def groups(tmp_path, text, samples):
    (tmp_path / "groups.csv").write_text(text.replace("ROOT", str(tmp_path)))
    return read_groups(tmp_path / "groups.csv", samples)


@pytest.mark.parametrize(
    "text",
    [
        "image,group\nROOT/set/test/cat/a.png,in\nROOT/set/test/cat/007.jpg,out\nROOT/set/train/cat/a.png,other",
        "path,label,Group\nset/test/cat/a.png,cat,in\n./set/test/cat/007.jpg,cat,out\nset/train/dog/c.png,dog,in",
        "Sites\n\nFile name;Subgroup;note\ntest\\cat\\a.png;in;x\ncat\\007.jpg;out;y\nc.png;;z",
        ",image_id,split,label,site\n0,a,test,cat,in\n1,7,test,cat,out\n2,z,train,dog,in\n3,c,test,dog,nan",
        "a.png in\n007.jpg out\n",
        "a,in\n007,out\n",
        "specimen\tward\na\tin\n007\tout\n",
    ],
)
def test_images_are_found_however_they_are_given(tmp_path, samples, text):
    assert groups(tmp_path, text, samples) == ["in", "out", None]


def test_array_data_go_by_their_names(tmp_path):
    samples = Samples.of_pixels(np.zeros((3, 4, 4, 1), np.uint8), np.zeros(3), ["0"], "t10k").subset(np.array([2, 0]))
    assert groups(tmp_path, "image,group\nt10k#0,1\nt10k#1,2\nt10k#2,1.0", samples) == ["1", "1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,group\nz.png,in", "none of these 3 images"),
        ("image,group\na.png,in\na.png,out", "lines 2 and 3 disagree on 'a.png'"),
        ("image,site,scanner\na.png,x,y", "could be the group; found 'site', 'scanner'"),
        ("image\na.png", "no column for the group"),
    ],
)
def test_a_table_that_cannot_be_used_names_the_cause(tmp_path, samples, text, cause):
    with pytest.raises(InputError, match=cause):
        groups(tmp_path, text, samples)


def test_a_name_shared_with_a_training_image_is_ambiguous(tmp_path):
    both = Samples.of_files([tmp_path / "cat/1.png", tmp_path / "dog/1.png"], ["cat", "dog"], tmp_path)
    with pytest.raises(InputError, match=r"line 2: '1\.png' is ambiguous"):
        groups(tmp_path, "image,group\n1.png,in", both.subset(np.array([1])))
