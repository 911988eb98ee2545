"""Padding, one number at a time."""

import torch
from common import FORM, Items, train
from torch.utils.data import DataLoader

SICK = ["inline", "in_worker"]
HEALTHY = ["one_call"]


def pad(sequences):
    batch = torch.zeros(len(sequences), 200)
    for row, sequence in enumerate(sequences):
        for column, token in enumerate(sequence):
            batch[row, column] = token
    return batch


def pad_at_once(sequences):
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(sequence) for sequence in sequences])


data = Items(10**5, lambda index: list(range(100 + index % 100)))
collate = pad_at_once if FORM == "one_call" else pad
train(
    DataLoader(data, batch_size=32, collate_fn=collate, num_workers=int(FORM != "inline")),
    0.04 if FORM == "one_call" else 0.003,
)
