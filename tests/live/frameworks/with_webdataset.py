import os
import tempfile

import webdataset
from slow import SAMPLES, Model, read

SHARDS = 16


def decode(sample):
    return {"x": read(int(sample["__key__"]))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        paths = [os.path.join(folder, f"{number}.tar") for number in range(SHARDS)]
        for number, path in enumerate(paths):
            with webdataset.TarWriter(path) as shard:
                for index in range(number, SAMPLES, SHARDS):
                    shard.write({"__key__": str(index), "txt": "sample"})
        shards = webdataset.WebDataset(paths, shardshuffle=False).map(decode)
        model = Model()
        loader = webdataset.WebLoader(shards, batch_size=8)  # tuned
        for _ in range(2):
            for batch in loader:
                model(batch["x"])["loss"].backward()
