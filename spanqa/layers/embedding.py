"""Word vectors, the character CNN and the highway network (Jiang and Yin, section 3.1)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spanqa.layers.maxout import maxout


class FrozenVectors(nn.Module):
    """Pretrained vectors. They are no part of the state dict, so checkpoints stay small."""

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors, persistent=False)

    def forward(self, words: Tensor) -> Tensor:
        """(...) -> (..., width)."""
        return F.embedding(words, self.vectors).float()


class CharacterCNN(nn.Module):
    def __init__(self, num_characters: int, char_dim: int, channels: int, kernel_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_characters, char_dim, padding_idx=0)
        self.convolution = nn.Linear(kernel_size * char_dim, channels)
        self.kernel_size = kernel_size
        with torch.no_grad():
            self.embedding.weight *= 0.5  # Brings the output to the scale of GloVe's.

    def forward(self, characters: Tensor) -> Tensor:
        """(words, char_limit), padded with 0 -> (words, channels)."""
        convolve = self.convolve_by_lookup if characters.is_cpu else self.convolve
        windows = convolve(characters)
        return (maxout(windows.flatten(1), windows.size(1)) + self.convolution.bias).relu()

    def convolve(self, characters: Tensor) -> Tensor:
        """(words, char_limit) -> (words, windows, channels), without the bias."""
        windows = self.embedding(characters).unfold(1, self.kernel_size, 1).mT.flatten(2)
        return F.linear(windows, self.convolution.weight)

    def convolve_by_lookup(self, characters: Tensor) -> Tensor:
        """The same, as sums of one precomputed term for each distinct character and offset.

        It needs a fraction of the arithmetic, but counting the characters would stall a GPU.
        """
        distinct, indices = characters.unique(return_inverse=True)
        kernels = self.convolution.weight.unflatten(1, (self.kernel_size, -1))
        terms = torch.einsum("ce,oke->cko", self.embedding(distinct), kernels).flatten(0, 1)
        rows = indices.unfold(1, self.kernel_size, 1) * self.kernel_size
        rows = (rows + torch.arange(self.kernel_size)).flatten(0, 1)
        return F.embedding_bag(rows, terms.float(), mode="sum").unflatten(0, (len(characters), -1))


class Highway(nn.Module):
    def __init__(self, width: int, num_layers: int = 2) -> None:
        super().__init__()
        self.gates = nn.ModuleList(nn.Linear(width, width) for _ in range(num_layers))
        self.transforms = nn.ModuleList(nn.Linear(width, width) for _ in range(num_layers))
        for gate in self.gates.children():
            nn.init.constant_(gate.get_parameter("bias"), -1)  # Start by mostly carrying the input.

    def forward(self, states: Tensor) -> Tensor:
        """(..., width) -> the same."""
        for gate, transform in zip(self.gates, self.transforms, strict=True):
            transformed = transform(states).relu()
            states = torch.lerp(states.to(transformed.dtype), transformed, gate(states).sigmoid())
        return states
