"""Transforms each molecule once, and collates with NumPy only the fields that the model reads.

It keeps the validation batches, and needs no workers. All of QM9 would take about 1.7 GB.
Keeping the transformed molecules for the library's own collator, as `pre_transform` does, has the same bits
but is slower.
"""

import functools
from argparse import Namespace

import numpy as np
import torch
import train
from data import load_molecules
from torch.utils.data import DataLoader
from torch_geometric.data import Data, Dataset


class TransformedMolecules:
    """Collates the numbers of molecules into one graph."""

    def __init__(self, dataset: Dataset) -> None:
        molecules = list(dataset)
        self.x = [molecule.x.numpy() for molecule in molecules]
        self.edge_index = [molecule.edge_index.contiguous().numpy() for molecule in molecules]
        self.edge_attr = [molecule.edge_attr.numpy() for molecule in molecules]
        self.y = torch.cat([molecule.y for molecule in molecules]).numpy()
        self.atoms = np.array([molecule.num_nodes for molecule in molecules])
        self.edges = np.array([molecule.num_edges for molecule in molecules])

    def __call__(self, numbers: list[int]) -> Data:
        atoms = self.atoms[numbers]
        edge_index = np.concatenate([self.edge_index[number] for number in numbers], axis=1)
        edge_index += np.repeat(atoms.cumsum() - atoms, self.edges[numbers])
        fields = {
            "x": np.concatenate([self.x[number] for number in numbers]),
            "edge_index": edge_index,
            "edge_attr": np.concatenate([self.edge_attr[number] for number in numbers]),
            "y": self.y[numbers],
            "batch": np.repeat(np.arange(len(numbers)), atoms),
        }
        return Data(**{name: torch.from_numpy(values) for name, values in fields.items()})


def build_loaders(config: Namespace) -> tuple[DataLoader, DataLoader]:
    train_set, validation_set = load_molecules(config)
    loader = functools.partial(
        DataLoader, num_workers=config.workers, persistent_workers=config.persistent_workers
    )
    collate = TransformedMolecules(train_set)
    train_loader = loader(range(len(train_set)), config.batch_size, shuffle=True, collate_fn=collate)
    collate, numbers = TransformedMolecules(validation_set), torch.arange(len(validation_set))
    batches = [collate(part.tolist()) for part in numbers.split(config.batch_size)]
    # Starting a loader draws a seed, and the next epoch's shuffle depends on that draw.
    return train_loader, loader(batches, batch_size=None)


if __name__ == "__main__":
    train.build_loaders = build_loaders
    train.main()
