"""Suggested names: the choice and its check on cells made by hand, and the commands with a tiny SigLIP."""

import csv
import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import mean

import pytest
import torch
import torch.nn.functional as F
from conftest import flint
from sklearn.metrics import roc_auc_score

import flint_cli
from flint_cli.embeddings import phrases
from flint_cli.embeddings.namer import NamerUnavailable, load_namer
from flint_cli.features.naming import choosing, vocabulary
from flint_cli.features.naming import suggestions as suggest
from flint_cli.features.naming.cells import Cells, blurriness
from flint_cli.features.naming.choosing import gather_evidence, share_below
from flint_cli.run.names import Suggestion, Suggestions, store_suggestions

CPU = torch.device("cpu")
PHRASES = ["sea", "sky", "beak", "logo", "blur", "fur"]
THINGS = 4
WORDS = ["bar", "dot", "ring", "line", "spot", "hole", "darkness", "edge"]


def scene(images=40):
    """What each of 16 cells shows (N, 16), and its noisy embedding. Axis k is phrase k's."""
    shown = torch.randint(THINGS, (images, 16))
    return shown, F.one_hot(shown, 8) + 0.1 * torch.randn(images, 16, 8)


def cells_of(vectors, *maps):
    count = len(vectors)
    stacked = torch.stack(maps, 1).float()
    decoys = torch.rand(count, 1, vectors.shape[1]).round()
    return Cells(list(range(len(maps))), vectors, stacked, torch.arange(count) % 2, torch.zeros(count), decoys)


def names_of(cells, phrases=None):
    chooser = choosing.Chooser(PHRASES, torch.eye(6, 8) if phrases is None else phrases)
    return sorted(chooser.name(cells), key=lambda entry: entry.attribute)


def test_a_clear_attribute_is_named_and_others_are_not():
    shown, vectors = scene()
    by_turns = shown == torch.arange(40)[:, None] % THINGS
    rare = (shown == 0) & (torch.arange(40)[:, None] < 3)
    maps = [shown == 0, 5 + (shown == 2), by_turns, (shown == 0).roll(1, 0), rare, torch.ones(40, 16)]
    found = names_of(cells_of(vectors, *maps))
    assert [entry.name for entry in found] == ["sea", "beak", None, None, None, None]
    assert found[0].score == pytest.approx(1, abs=1e-4)
    assert [entry.reason for entry in found[2:4]] == ["no phrase predicts where it fires"] * 2
    assert [entry.reason for entry in found[4:]] == ["it fires in too few images"] * 2


def test_a_name_must_fit_better_than_names_fit_random_directions():
    shown, vectors = scene()
    loose = (shown == 0) | (torch.rand(40, 16) < 0.08)
    cells = cells_of(vectors, shown == 1, loose)
    assert [entry.name for entry in names_of(cells)] == ["sky", "sea"]
    decoys = (shown == 2)[:, None] | (torch.rand(40, 20, 16) < 0.03)
    clear, unclear = names_of(replace(cells, decoys=decoys.float()))
    assert (clear.name, unclear.name, unclear.alternatives[0]) == ("sky", None, "sea")
    assert "random direction" in unclear.reason


def test_a_phrase_that_fits_everywhere_loses_to_one_that_sets_the_attribute_apart():
    shown, vectors = scene()
    vectors[..., PHRASES.index("fur")] += 1.5
    assert names_of(cells_of(vectors, shown == 3))[0].name == "logo"


def test_the_least_bad_of_phrases_that_fit_nowhere_is_no_name():
    shown, vectors = scene()
    vectors[..., :6] -= 2
    (found,) = names_of(cells_of(vectors, shown == 3))
    assert found.score > 0.9
    assert found.name is None


def test_images_that_chose_a_phrase_do_not_vouch_for_it():
    fires = torch.zeros(40, 4)
    fires[:8, 0] = 1
    phrases = F.normalize(torch.randn(1000, 64))
    noise = [gather_evidence(cells_of(torch.randn(40, 4, 64), fires), 0) for _ in range(40)]
    # docs/method.md gives 0.78 as the score that a name must reach.
    assert mean(evidence.check(phrases[evidence.ranked(phrases)[0]]) for evidence in noise) > 0.78
    assert mean(evidence.check_choice(phrases) for evidence in noise) == pytest.approx(0.5, abs=0.08)


def test_only_the_same_thing_shares_a_name():
    shown, vectors = scene()
    phrases = torch.eye(6, 8)
    phrases[:2, :2] = torch.tensor([[1, 1], [0, 0]])  # "sea" now fits the sky too, and "sky" nothing.
    found = [entry.name for entry in names_of(cells_of(vectors, shown == 1, shown == 1, shown == 0), phrases)]
    assert found in (["sea", "sea", None], [None, None, "sea"])


def test_the_check_is_the_area_under_the_curve():
    scores = torch.randint(5, (200,)).float()
    positive = torch.rand(200) < scores / 5
    weights = torch.rand(200)
    beaten = share_below(scores, F.normalize(weights * ~positive, p=1, dim=0))
    area = beaten @ F.normalize(weights * positive, p=1, dim=0)
    assert float(area) == pytest.approx(roc_auc_score(positive, scores, sample_weight=weights), abs=1e-5)


def test_an_attribute_of_blurred_images_is_named_blur():
    sharp = F.interpolate(torch.rand(40, 3, 6, 6), 48)
    is_blurred = torch.arange(40) % 4 < 2
    soft = F.avg_pool2d(F.avg_pool2d(sharp, 5, 1, 2, count_include_pad=False), 5, 1, 2, count_include_pad=False)
    measured = blurriness(torch.where(is_blurred.view(-1, 1, 1, 1), soft, sharp))
    assert torch.equal(measured > 0, is_blurred)
    assert not blurriness(torch.ones(1, 1, 9, 9)).any()
    shown, vectors = scene()
    cells = cells_of(vectors, is_blurred[:, None].expand(-1, 16), shown == 1)
    assert [entry.name for entry in names_of(replace(cells, blurriness=measured))] == ["blur", "sky"]


def test_no_class_is_a_name_however_it_is_spelt():
    phrases = dict.fromkeys(["chainsaw", "chainsaw bar", "French horn", "cat", "tench", "gull"], "")
    classes = ["chain_saw", "french-horn", "Cats", "tench, Tinca tinca", "059.Gull"]
    assert list(suggest.without_classes(phrases, classes)) == ["chainsaw bar"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_phrases_join_ours(tmp_path, encoding):
    ours = vocabulary.read_vocabulary()
    assert len(ours) > 2000
    assert {"watermark", "timestamp", "ruler", "pen mark", "border", "blur", "beak", "bamboo"} <= set(ours)
    path = tmp_path / "words.txt"
    path.write_text("# Ours\n\n  crème  brûlée \nRULER\nburr B = a ragged edge\n", encoding, newline="\r\n")
    both = vocabulary.read_vocabulary(path)
    assert set(both) ^ set(ours) == {"crème brûlée", "RULER", "ruler", "burr B"}
    assert both["burr B"] == "a ragged edge"


def save_tiny(folder, family):
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokens = ["<pad>", "<unk>", "a", "photo", "of", *WORDS]
    splitter = Tokenizer(models.WordLevel({token: number for number, token in enumerate(tokens)}, "<unk>"))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>").save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": len(tokens), "max_position_embeddings": 8, "eos_token_id": 2, "bos_token_id": 1}
    vision = sizes | {"image_size": 28, "patch_size": 2}
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=vision)
    model = getattr(transformers, f"{family}Model")(config)
    if family == "Siglip":
        # Untrained, its words point away from every image, and flint offers no word that fits nowhere.
        model.text_model.head.bias.data += 1
        model.vision_model.head.mlp.fc2.bias.data += 1
    model.save_pretrained(folder)
    getattr(transformers, f"{family}ImageProcessor")().save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("siglip"), "Siglip")


@pytest.fixture
def namer(siglip, tmp_path, monkeypatch):
    """The flag for the tiny model, with the vocabulary cut down to its words."""
    (tmp_path / "ours.txt").write_text("\n".join(WORDS))
    monkeypatch.setattr(vocabulary, "BUILT_IN", tmp_path / "ours.txt")
    return "--namer", siglip


def test_a_cell_is_siglips_own_pool_of_that_cell_alone(siglip):
    model = load_namer(str(siglip), CPU)
    patch = torch.randn(1, 1, 16, dtype=model.model.dtype)
    own = F.normalize(model.model.vision_model.head(patch).float())
    assert torch.allclose(model.embed_cells(patch.expand(1, model.grid**2, 16)), own, atol=0.02)


def test_auto_stores_suggestions_and_leaves_names_alone(run, namer, monkeypatch):
    monkeypatch.setattr(choosing, "LEAST_SCORE", 0)
    monkeypatch.setattr(choosing, "DECOYS_NAMED", 1)
    flint("name", 0, "mine")
    result = flint("name", "--auto", *namer, "--json").json
    found = result["suggestions"]
    assert [entry["attribute"] for entry in found] == list(range(6))
    named = {entry["attribute"]: entry["name"] for entry in found if entry["name"]}
    assert len(named) > 1
    assert {*named.values(), *(word for entry in found for word in entry["alternatives"])} <= set(WORDS[3:])
    assert [(entry["name"], entry["suggested"]) for entry in result["names"]] == [("mine", named.get(0))]
    opened = flint_cli.open_run(run, device="cpu")
    assert flint_cli.name(opened, auto=True, accept=True, namer=namer[1]).rows() == found
    assert opened.names.by_attribute == named | {0: "mine"}


def test_phrases_are_embedded_once_for_each_model(siglip, monkeypatch):
    model = load_namer(str(siglip), CPU)
    first = phrases.embed_phrases(model, ["a dot", "a bar"])
    asked = []
    embed = model.embed_texts
    monkeypatch.setattr(model, "embed_texts", lambda texts: asked.extend(texts) or embed(texts))
    assert torch.equal(phrases.embed_phrases(model, ["a bar", "a ring"])[0], first[1])
    assert asked == ["a ring"]
    next(model.model.text_model.parameters()).add_(1)
    phrases.embed_phrases(model, ["a bar"])
    assert asked == ["a ring", "a bar"]


@pytest.mark.parametrize("family", ["Siglip", "CLIP"])
def test_search_ranks_by_the_best_part_of_the_phrase(run, tmp_path, family):
    folder = save_tiny(tmp_path / "model", family)
    opened = flint_cli.open_run(run, device="cpu")
    line, spot = (flint_cli.name(opened, search=phrase, namer=folder).scores for phrase in ("line", "spot"))
    matches = flint("name", "--search", "line or spot", "--namer", folder, "--json").json["matches"]
    scores = {match["attribute"]: match["score"] for match in matches if match["score"] is not None}
    assert len(scores) > 1
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert all(score >= max(line[j], spot[j]) - 0.01 for j, score in scores.items())
    assert not (run / "suggestions.json").exists()


def test_suggestions_are_marked_and_cannot_be_gated_on_until_accepted(run):
    entries = [Suggestion(j, None if j == 1 else f"thing {j}", 0.9, []) for j in range(6)]
    store_suggestions(run, Suggestions("tiny", entries))
    assert "thing 0 (suggested)" in flint("name").out
    assert "(unclear)" in flint("name").out
    result = flint("mas", "--top", 1, "--json").json
    with Path(result["csv"]).open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in result["pairs"] + rows:
        assert not row["name"]
        assert (row["suggested"] or None) == entries[int(row["attribute"])].name
    assert "thing 0" in flint("audit", "--require", "drop[thing 0]<=1", "--run", run, status=2).err
    assert "unclear" in flint("name", 1, "--accept", status=2).err
    assert flint("name", 2, "--accept", "--json").json["accepted"] == [2]
    assert flint("name", "--accept", "--json").json["accepted"] == [0, 3, 4, 5]


def test_the_default_model_abstains_on_small_grey_images(run):
    found = flint("name", "--auto", "--json").json["suggestions"]
    assert {(entry["name"], entry["reason"]) for entry in found} == {
        (None, "the naming model does not know small grey images")
    }


def test_a_model_that_cannot_be_had_is_one_error(run, tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def refuse(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(hub.HfApi, "model_info", refuse)
    monkeypatch.setenv("FLINT_DOWNLOAD", "1")
    with pytest.raises(NamerUnavailable, match="no network"):
        load_namer("flint-tests/absent", CPU)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    assert "SigLIP or CLIP" in flint("name", "--auto", "--namer", tmp_path, status=2).err
    assert "neither a folder" in flint("name", "--auto", "--namer", tmp_path / "absent", status=2).err
    with pytest.raises(NamerUnavailable, match="cannot be loaded"):
        load_namer(str(run), CPU)
    monkeypatch.setitem(sys.modules, "transformers.utils", None)
    with pytest.raises(NamerUnavailable, match=r"flint-interpret\[names\]"):
        load_namer(str(tmp_path), CPU)


def test_every_phrase_of_ours_has_a_shipped_vector():
    assert phrases.are_shipped([*vocabulary.TEXTS, *vocabulary.read_vocabulary().values()])
    assert not phrases.are_shipped(["a photo of a thing that we never wrote down"])


def test_phrases_suit_the_field_and_the_users_own_always_stay(tmp_path):
    (tmp_path / "words.txt").write_text("# Scans\nburr")
    skin, everyday = (set(vocabulary.read_vocabulary(tmp_path / "words.txt", {one})) for one in ("skin", "everyday"))
    assert {"mole", "ruler", "dark corners", "burr"} <= skin
    assert not {"burnt food", "snow", "lung"} & skin
    assert {"snow", "watermark", "burr"} <= everyday
    assert not {"mole", "lung"} & everyday


def test_a_field_counts_if_many_images_look_like_it():
    descriptions = torch.eye(len(vocabulary.TEXTS))
    shown = ["a chest X-ray"] * 5 + ["a photo of a dog"] * 4 + ["a satellite image"]
    images = descriptions[[vocabulary.TEXTS.index(text) for text in shown]]
    assert vocabulary.fields_of(images, descriptions) == {"scans", "everyday"}
