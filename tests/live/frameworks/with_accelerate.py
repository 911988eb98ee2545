import accelerate
import torch
from slow import Model, Slow

if __name__ == "__main__":
    accelerator, model = accelerate.Accelerator(cpu=True), Model()
    loader = torch.utils.data.DataLoader(Slow(), batch_size=8, shuffle=True)  # tuned
    model, loader = accelerator.prepare(model, loader)
    for _ in range(2):
        for batch in loader:
            accelerator.backward(model(**batch)["loss"])
