import torch
from slow import SAMPLES, Model, read
from torch_geometric.data import Data, Dataset
from torch_geometric.loader import DataLoader


class Graphs(Dataset):
    def len(self):
        return SAMPLES

    def get(self, index):
        return Data(x=read(index).repeat(2, 1), edge_index=torch.tensor([[0], [1]]))


if __name__ == "__main__":
    model = Model()
    loader = DataLoader(Graphs(), batch_size=8, shuffle=True)  # tuned
    for _ in range(2):
        for batch in loader:
            model(batch.x)["loss"].backward()
