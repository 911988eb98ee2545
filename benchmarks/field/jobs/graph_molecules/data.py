from argparse import Namespace

import torch
from torch_geometric.data import Data
from torch_geometric.datasets import QM9
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import BaseTransform, Compose, Distance


class SelectTarget(BaseTransform):
    def __init__(self, target: int) -> None:
        self.target = target

    def forward(self, molecule: Data) -> Data:
        molecule.y = molecule.y[:, self.target]
        return molecule


class ConnectAllAtoms(BaseTransform):
    """Puts an edge between every two atoms. Edges that are not bonds get zeros as their features."""

    def forward(self, molecule: Data) -> Data:
        atoms = molecule.num_nodes
        bonds = molecule.edge_attr.new_zeros(atoms, atoms, molecule.num_edge_features)
        bonds[molecule.edge_index[0], molecule.edge_index[1]] = molecule.edge_attr
        is_pair = ~torch.eye(atoms, dtype=torch.bool)
        molecule.edge_index = is_pair.nonzero().t()
        molecule.edge_attr = bonds[is_pair]
        return molecule


def load_molecules(config: Namespace) -> tuple[QM9, QM9]:
    transform = Compose([SelectTarget(config.target), ConnectAllAtoms(), Distance(norm=False)])
    molecules = QM9(config.data, transform=transform).shuffle()
    return molecules[config.validation_size :], molecules[: config.validation_size]


def build_loaders(config: Namespace) -> tuple[DataLoader, DataLoader]:
    train_set, validation_set = load_molecules(config)
    options = {"num_workers": config.workers, "persistent_workers": config.persistent_workers}
    train_loader = DataLoader(train_set, config.batch_size, shuffle=True, **options)
    validation_loader = DataLoader(validation_set, config.batch_size, **options)
    return train_loader, validation_loader
