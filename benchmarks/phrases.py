"""Write the default naming model's vectors for flint's vocabulary. Run it after any change to the phrases."""

import torch

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.cues.traits.candidates import read_contrasts
from flint_cli.embeddings.namer import load_namer
from flint_cli.embeddings.phrases import SHIPPED, embed_phrases, text_key
from flint_cli.features.naming.vocabulary import TEXTS, read_vocabulary
from flint_cli.support.tensor_files import write_tensors

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    contrasts = [text for sides in read_contrasts() for _, text in sides]
    texts = list(dict.fromkeys([*TEXTS, *contrasts, *read_vocabulary().values()]))
    vectors = embed_phrases(load_namer(DEFAULT_NAMER, torch.device("cpu")), texts)
    # Only directions matter, so each vector is scaled to fill a byte.
    rounded = (127 * vectors / vectors.abs().amax(1, keepdim=True)).round().to(torch.int8)
    write_tensors(SHIPPED, {"keys": torch.tensor([text_key(text) for text in texts]), "vectors": rounded})
    print(f"Wrote {len(texts):,} vectors to {SHIPPED}.")
