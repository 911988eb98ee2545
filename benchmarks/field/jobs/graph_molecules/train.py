"""Trains a graph network to predict a property of molecules. Flags override config.yaml."""

import argparse
from pathlib import Path

import stand_in
import torch
import yaml
from data import build_loaders
from model import build_model
from torch_geometric import seed_everything
from torch_geometric.data import Batch


def read_config() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--persistent-workers", action="store_true")
    parser.set_defaults(**yaml.safe_load(Path(__file__).with_name("config.yaml").read_text()))
    return parser.parse_args()


def mean_error(model: torch.nn.Module, batch: Batch, seconds: float) -> torch.Tensor:
    batch = batch.to(stand_in.DEVICE)
    graphs = (batch.x, batch.edge_index, batch.edge_attr, batch.batch)
    stand_in.step(seconds, training=model.training, drawn=graphs, fixed=(batch.y,))
    return torch.nn.functional.l1_loss(model(batch), batch.y)


def main() -> None:
    config = read_config()
    seed_everything(config.seed)
    train_loader, validation_loader = build_loaders(config)
    model = build_model()
    optimizer = torch.optim.Adam(model.parameters(), config.learning_rate)
    for epoch in range(1, config.epochs + 1):
        model.train()
        train_errors = []
        for batch in train_loader:
            optimizer.zero_grad()
            error = mean_error(model, batch, config.step_seconds)
            error.backward()
            optimizer.step()
            train_errors.append(error.item())
        model.eval()
        with torch.no_grad():
            errors = [mean_error(model, batch, config.step_seconds / 3).item() for batch in validation_loader]
        train_error, validation_error = sum(train_errors) / len(train_errors), sum(errors) / len(errors)
        print(f"epoch {epoch}: error {train_error:.4f} in training, {validation_error:.4f} in validation")


if __name__ == "__main__":
    main()
