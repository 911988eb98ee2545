"""Trains a network that segments street scenes."""

import hydra
import lightning as L
import stand_in
from data import StreetScenesModule
from lightning.pytorch.loggers import CSVLogger
from model import Segmenter
from omegaconf import DictConfig


@hydra.main(config_path=".", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    L.seed_everything(config.seed)
    datamodule = StreetScenesModule(**config.data, seed=config.seed)
    model = Segmenter(**config.model)
    trainer = L.Trainer(**config.trainer, accelerator=stand_in.DEVICE.type, logger=CSVLogger("outputs"))
    trainer.fit(model, datamodule=datamodule)


if __name__ == "__main__":
    main()
