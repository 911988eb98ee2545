import stand_in
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import GINEConv, global_add_pool

ATOM_FEATURES, EDGE_FEATURES = 11, 5


class MoleculeNetwork(nn.Module):
    """With no layers and a width of one it costs next to nothing."""

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(ATOM_FEATURES, width)
        self.layers = nn.ModuleList(
            GINEConv(nn.Linear(width, width), edge_dim=EDGE_FEATURES) for _ in range(layers)
        )
        self.head = nn.Linear(width, 1)

    def forward(self, batch: Batch) -> Tensor:
        atoms = self.embed(batch.x)
        for layer in self.layers:
            atoms = atoms + layer(atoms, batch.edge_index, batch.edge_attr).tanh()
        return self.head(global_add_pool(atoms, batch.batch)).squeeze(1)


def build_model() -> nn.Module:
    model = MoleculeNetwork(layers=6, width=256) if stand_in.ON_GPU else MoleculeNetwork(layers=0, width=1)
    return model.to(stand_in.DEVICE)
