import pytest
import torch

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

SCRIPT = """
    class Slow(Dataset):
        def __len__(self): return 200
        def __getitem__(self, index):
            time.sleep({load})
            return torch.ones(8)
    weight = torch.ones(8, device="cuda", requires_grad=True)
    for batch in DataLoader(Slow(), pin_memory=True):
        (batch.to("cuda", non_blocking=True) * weight).sum().backward()
        torch.cuda._sleep(60_000_000)  # some 30 to 50 ms on the device, and none on the host
"""


def test_cuda_starts_under_the_guard_and_a_starved_stream_is_seen(project):
    project.write(SCRIPT.format(load=0.3))
    baseline = project.measure("profile", "train.py")["baseline"]
    assert (baseline["clock"], baseline["batch_devices"], baseline["step_devices"]) == (
        "cuda",
        ["cpu"],
        ["cuda:0"],
    )
    assert baseline["wait_share"] > 0.6


def test_loading_that_the_device_hides_is_no_wait(project):
    project.write(SCRIPT.format(load=0.005))
    assert project.measure("profile", "train.py")["verdict"] == "compute-bound"
