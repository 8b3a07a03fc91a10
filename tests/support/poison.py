"""A repository whose model really fails on some posts."""

import shutil

import torch

POISON = "§"


class PoisonedEncoder(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, ids):
        if bool((ids == 0xA7).any()):
            raise RuntimeError("poisoned")
        return self.encoder(ids)


def create_poisoned_repository(repository, output_directory):
    shutil.copytree(repository, output_directory)
    (file,) = output_directory.glob("*_ngrams/*/model.pt")
    torch.jit.save(torch.jit.script(PoisonedEncoder(torch.jit.load(file))), file)
    return output_directory
