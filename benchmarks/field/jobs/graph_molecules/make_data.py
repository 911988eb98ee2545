"""Writes made-up molecules in the form in which PyTorch Geometric downloads QM9, and has it process them.

RDKit must not be installed: with it, the library looks for other files, and would download them.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch_geometric.datasets import QM9

MOLECULES = 12_800
ATOMIC_NUMBERS = np.array([1, 6, 7, 8, 9])


def molecule(number: int) -> dict[str, torch.Tensor | str]:
    """Returns a tree of heavy atoms with hydrogens on them. As in QM9, it has about 18 atoms."""
    rng = np.random.default_rng(number)
    heavy, hydrogens = int(rng.integers(8, 10)), int(rng.integers(4, 16))
    atoms = heavy + hydrogens
    elements = np.r_[rng.choice([1, 2, 3, 4], heavy, p=[0.72, 0.11, 0.16, 0.01]), np.zeros(hydrogens, int)]
    children = np.arange(1, atoms)
    parents = rng.integers(0, np.minimum(children, heavy))
    bond_types = np.where(children < heavy, rng.choice(4, atoms - 1, p=[0.8, 0.1, 0.03, 0.07]), 0)
    positions = np.zeros((atoms, 3))
    for child, parent in zip(children, parents, strict=True):
        positions[child] = positions[parent] + rng.normal(0, 0.8, 3)
    edges = np.array([np.r_[children, parents], np.r_[parents, children]])
    order = np.argsort(edges[0] * atoms + edges[1])
    features = np.c_[np.eye(5)[elements], ATOMIC_NUMBERS[elements], rng.integers(0, 2, (atoms, 5))]
    return {
        "x": torch.tensor(features, dtype=torch.float),
        "z": torch.tensor(ATOMIC_NUMBERS[elements]),
        "pos": torch.tensor(positions, dtype=torch.float),
        "edge_index": torch.tensor(edges[:, order]),
        "edge_attr": torch.tensor(np.eye(4)[np.tile(bond_types, 2)[order]], dtype=torch.float),
        "y": torch.tensor(rng.normal(size=(1, 19)), dtype=torch.float),
        "name": f"gdb_{number + 1}",
        "idx": torch.tensor([number]),
    }


def main(folder: Path) -> None:
    (folder / "raw").mkdir(parents=True, exist_ok=True)
    torch.save([molecule(number) for number in range(MOLECULES)], folder / "raw" / "qm9_v3.pt")
    QM9(str(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
