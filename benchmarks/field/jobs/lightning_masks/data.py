from pathlib import Path

import albumentations as A
import cv2
import lightning as L
import stand_in
import torch
from albumentations.pytorch import ToTensorV2
from torch.utils.data import DataLoader, Dataset, get_worker_info


class StreetScenes(Dataset):
    def __init__(self, folder: Path, transform: A.Compose) -> None:
        self.image_paths = sorted((folder / "images").glob("*.png"))
        self.mask_paths = [folder / "masks" / path.name for path in self.image_paths]
        self.transform = transform

    def __len__(self) -> int:
        return len(self.image_paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        image = cv2.cvtColor(cv2.imread(str(self.image_paths[index])), cv2.COLOR_BGR2RGB)
        mask = cv2.imread(str(self.mask_paths[index]), cv2.IMREAD_GRAYSCALE)
        sample = self.transform(image=image, mask=mask)
        return sample["image"], sample["mask"].long()


def seed_augmentations(worker_id: int) -> None:
    """A Compose has generators of its own, so without this every worker would make the same draws."""
    worker = get_worker_info()
    worker.dataset.transform.set_random_seed(worker.seed)


class StreetScenesModule(L.LightningDataModule):
    def __init__(
        self, root: str, batch_size: int, num_workers: int, persistent_workers: bool, seed: int
    ) -> None:
        super().__init__()
        self.save_hyperparameters()

    def setup(self, stage: str) -> None:
        train_transform = A.Compose(
            [
                A.HorizontalFlip(),
                A.Affine(scale=(0.75, 1.5), rotate=(-10, 10), keep_ratio=True, p=0.8),
                A.RandomCrop(320, 320),
                A.RandomBrightnessContrast(),
                A.HueSaturationValue(),
                A.GaussianBlur(p=0.2),
                A.Normalize(),
                ToTensorV2(),
            ],
            seed=self.hparams.seed,
        )
        val_transform = A.Compose([A.PadIfNeeded(384, 480), A.Normalize(), ToTensorV2()])
        self.train_set = StreetScenes(Path(self.hparams.root) / "train", train_transform)
        self.val_set = StreetScenes(Path(self.hparams.root) / "val", val_transform)

    def train_dataloader(self) -> DataLoader:
        return DataLoader(
            self.train_set,
            batch_size=self.hparams.batch_size,
            shuffle=True,
            num_workers=self.hparams.num_workers,
            persistent_workers=self.hparams.persistent_workers,
            pin_memory=stand_in.ON_GPU,
            worker_init_fn=seed_augmentations,
        )

    def val_dataloader(self) -> DataLoader:
        return DataLoader(
            self.val_set,
            batch_size=self.hparams.batch_size,
            num_workers=self.hparams.num_workers,
            persistent_workers=self.hparams.persistent_workers,
            pin_memory=stand_in.ON_GPU,
        )
