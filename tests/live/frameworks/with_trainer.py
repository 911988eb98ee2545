import sys

import datasets
import transformers
from slow import SAMPLES, Model, read


def decode(rows):
    return {"x": [read(index) for index in rows["index"]]}


if __name__ == "__main__":
    table = datasets.Dataset.from_dict({"index": range(SAMPLES)})
    if "--stream" in sys.argv:
        table = table.to_iterable_dataset(num_shards=16).map(decode, batched=True, batch_size=8)
        table = table.remove_columns("index")
    else:
        table = table.with_transform(decode)
    arguments = transformers.TrainingArguments(  # tuned
        "out", max_steps=160, use_cpu=True, report_to=[], remove_unused_columns=False
    )
    transformers.Trainer(Model(), arguments, train_dataset=table).train()
