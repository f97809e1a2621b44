"""One of the other packages on its defaults. peers.py starts this in their own environment, which needs no flint.

Each saves what it has of: `train` (N, K) and `maps` (M, h, w, K), its concepts on the training and test photos;
`dictionary` (K, channels); and `saliency` (m, H, W) for the predicted class of the first test photos.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

STARTED = time.perf_counter()

import timm  # noqa: E402
import torch  # noqa: E402
from PIL import Image  # noqa: E402
from torchvision.transforms import functional  # noqa: E402

MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]
BATCH = 8
# CRAFT runs f on 16 crops of each photo, and SemanticLens runs an image-text model on it.
FEW_PHOTOS = 300
SEARCHES = ["a photo of water", "a photo of a forest"]


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, plain=False):
        self.paths = paths
        self.plain = plain
        self.name = "photos"

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        label = int(Path(self.paths[index]).parent.name == "waterbird")
        return image if self.plain else functional.normalize(functional.to_tensor(image), MEAN, STD), label

    def batches(self):
        return (pixels for pixels, _ in torch.utils.data.DataLoader(self, BATCH))


class Job:
    def __init__(self, path):
        vars(self).update(json.loads(Path(path).read_text()))
        self.net = timm.create_model(self.model, num_classes=2)
        self.net.load_state_dict(torch.load(self.weights))
        self.net.eval().to(memory_format=torch.channels_last)
        self.cost = {}

    def fitted(self):
        """Stop the clock, which began before the imports."""
        self.cost = {
            "seconds": time.perf_counter() - STARTED,
            "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        }

    @torch.no_grad()
    def cells(self, paths):
        """The last stage (N, h, w, channels)."""
        return torch.cat([self.net.forward_features(pixels) for pixels in Photos(paths).batches()]).permute(0, 2, 3, 1)

    def saliency(self, method):
        started = time.perf_counter()
        maps = torch.cat([method(pixels) for pixels in Photos(self.test[: self.salient]).batches()])
        return {"saliency": maps, "seconds_per_map": (time.perf_counter() - started) / len(maps)}


def encoded(encode, cells):
    return encode(cells.flatten(0, 2)).view(*cells.shape[:3], -1)


def craft(job):
    from craft.craft_torch import Craft

    method = Craft(job.net.forward_features, device="cpu")
    _, _, dictionary = method.fit(torch.cat(list(Photos(job.train[:FEW_PHOTOS]).batches())))
    job.fitted()
    train, maps = (
        torch.from_numpy(method.transform(None, job.cells(paths).permute(0, 3, 1, 2)))
        for paths in (job.train[:FEW_PHOTOS], job.test)
    )
    return {"train": train.mean((1, 2)), "maps": maps, "dictionary": torch.from_numpy(dictionary)}


def nmf(job):
    from overcomplete.optimization import NMF

    cells = job.cells(job.train)
    method = NMF(job.concepts)
    codes, dictionary = method.fit(cells.flatten(0, 2))
    job.fitted()
    train = codes.view(len(cells), -1, job.concepts).mean(1)
    return {"train": train, "maps": encoded(method.encode, job.cells(job.test)), "dictionary": dictionary}


def autoencoder(job):
    """The package has no default size, loss or optimiser. These are its tutorial's, at flint's size."""
    from overcomplete.sae import TopKSAE, train_sae

    cells = job.cells(job.train)
    method = TopKSAE(cells.shape[3], job.concepts)
    batches = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(cells.flatten(0, 2)), 1024, shuffle=True)

    def error(x, rebuilt, *_):
        return (x - rebuilt).square().mean()

    train_sae(method, batches, error, torch.optim.Adam(method.parameters(), 5e-4), monitoring=0)
    job.fitted()
    with torch.no_grad():
        train, maps = (encoded(lambda x: method.eval().encode(x)[1], part) for part in (cells, job.cells(job.test)))
        return {"train": train.mean((1, 2)), "maps": maps, "dictionary": method.get_dictionary()}


def crp(job):
    """Its concepts are the layer's own channels. Its index of reference photos is the counterpart of a fit."""
    from crp.attribution import CondAttribution
    from crp.concepts import ChannelConcept
    from crp.visualization import FeatureVisualization
    from zennit.canonizers import SequentialMergeBatchNorm
    from zennit.composites import EpsilonPlusFlat

    job.net.to(memory_format=torch.contiguous_format)
    composite = EpsilonPlusFlat(canonizers=[SequentialMergeBatchNorm()])
    attribution = CondAttribution(job.net)
    photos = Photos(job.train[:FEW_PHOTOS])
    with tempfile.TemporaryDirectory() as scratch:
        index = FeatureVisualization(attribution, photos, {"layer4": ChannelConcept()}, path=scratch)
        index.run(composite, 0, len(photos))
    job.fitted()

    def heat(pixels):
        classes = job.net(pixels).argmax(1).tolist()
        return attribution(pixels.requires_grad_(), [{"y": [c]} for c in classes], composite).heatmap

    return channels(job) | job.saliency(heat)


def channels(job):
    train = job.cells(job.train[:FEW_PHOTOS]).mean((1, 2))
    return {"train": train, "maps": job.cells(job.test), "dictionary": torch.eye(train.shape[1])}


def semanticlens(job):
    """Channels again, found by words. It is given flint's naming model, through its interface for one."""
    import semanticlens as package
    from semanticlens.foundation_models.base import AbstractVLM
    from transformers import AutoModel, AutoProcessor

    model = AutoModel.from_pretrained(job.namer).eval()
    processor = AutoProcessor.from_pretrained(job.namer)

    class Siglip(AbstractVLM):
        device = torch.device("cpu")
        name = "siglip"

        def to(self, device):
            return self

        def preprocess(self, images):
            return processor(images=images, return_tensors="pt")["pixel_values"]

        def tokenize(self, text):
            return processor(text=text, padding="max_length", return_tensors="pt")["input_ids"]

        def encode_image(self, pixels):
            return model.vision_model(pixels).pooler_output

        def encode_text(self, tokens):
            return model.text_model(tokens).pooler_output

    paths = job.train[:FEW_PHOTOS]
    visualiser = package.component_visualization.ActivationComponentVisualizer(
        job.net, Photos(paths), Photos(paths, plain=True), ["layer4"], num_samples=20
    )
    lens = package.Lens(Siglip())
    with torch.no_grad():
        concepts = lens.compute_concept_db(visualiser)["layer4"].mean(1)
        job.fitted()
        return channels(job) | {"searched": lens.text_probing(SEARCHES, concepts).argmax(1)}


def class_activation(name, layers):
    def method(job):
        import pytorch_grad_cam

        cam = getattr(pytorch_grad_cam, name)(job.net, [job.net.get_submodule(layer) for layer in layers])
        job.fitted()
        return job.saliency(lambda pixels: torch.from_numpy(cam(pixels, targets=None)))

    return method


METHODS = {
    "craft": craft,
    "nmf": nmf,
    "autoencoder": autoencoder,
    "crp": crp,
    "semanticlens": semanticlens,
    "grad-cam": class_activation("GradCAM", ["layer4"]),
    "layer-cam": class_activation("LayerCAM", ["layer3", "layer4"]),
}

if __name__ == "__main__":
    name, description, out = sys.argv[1:]
    torch.manual_seed(0)
    job = Job(description)
    torch.save(METHODS[name](job) | job.cost, out)
